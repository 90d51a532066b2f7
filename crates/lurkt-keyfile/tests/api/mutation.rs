//! Damaged files never cause a panic, never give another key, and never leak into messages.

use fastrand::Rng;
use lurkt_keyfile::{load_identity, load_key};

use crate::support::*;

#[test]
fn damage_gives_the_same_key_or_an_error() {
    let mut random = Rng::with_seed(0x5eed);
    let scratch = Scratch::new();
    for pair in KEYS.iter() {
        // The canonical form includes the public half, so damage to the secret is detectable.
        let expected = key(pair.serialize_der()).unwrap();
        let certificate = self_signed(pair);
        let private = pem("PRIVATE KEY", expected.pkcs8());
        let text = private.clone() + &certificate.pem();
        let binary = [expected.pkcs8(), certificate.der()].concat();

        for original in [utf16(&text, u16::to_le_bytes), text.into(), binary] {
            for _ in 0..ROUNDS {
                let file = mutate(&original, &mut random);
                let path = scratch.write("file", &file);
                let with_chain = load_identity(&path, &path).map(|identity| identity.key);
                for result in [with_chain, load_key(&path)] {
                    match result {
                        Ok(loaded) => assert_eq!(loaded.pkcs8(), expected.pkcs8(), "{file:02x?}"),
                        Err(error) => {
                            let shown = format!("{error} {error:?}");
                            let mut body = private.lines().filter(|line| line.len() == 64);
                            assert!(body.all(|line| !shown.contains(&line[48..])), "{shown}");
                        }
                    }
                }
            }
        }
    }
}

#[test]
#[cfg(feature = "encrypted")]
fn damage_to_an_encrypted_file_gives_the_same_key_or_an_error() {
    use p12_keystore::EncryptionAlgorithm::*;

    use crate::encrypted::*;

    let mut random = Rng::with_seed(0x5eed);
    let pair = &KEYS[1];
    let expected = key(pair.serialize_der()).unwrap();
    let chain = [self_signed(pair)];
    let mut originals = vec![clear_archive(pair)];
    for parameters in schemes() {
        originals.push(seal(pair, parameters, "secret"));
    }
    originals.push(pem(LABEL, &originals[1]).into());
    for cipher in [
        PbeWithHmacSha256AndAes256,
        PbeWithShaAnd3KeyTripleDesCbc,
        PbeWithShaAnd40BitRc4Cbc,
    ] {
        let file = archive(&[(pair, &chain)], cipher, "secret");
        // Without a MAC, damage reaches every decoder.
        originals.extend([without_mac(&file), file]);
    }
    for original in originals {
        bundle(&original, Some("secret")).unwrap();
        for _ in 0..ROUNDS {
            let file = mutate(&original, &mut random);
            match bundle(&file, Some("secret")) {
                Ok(loaded) => assert_eq!(loaded.key.pkcs8(), expected.pkcs8(), "{file:02x?}"),
                Err(error) => assert!(!format!("{error} {error:?}").contains("secret")),
            }
        }
    }
}

fn mutate(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut file = original.to_vec();
    let at = random.usize(..file.len());
    let span = at..file.len().min(at + random.usize(1..80));
    match random.u8(..6) {
        0 => file.truncate(at),
        1 => file[at] ^= 1 << random.u8(..8),
        2 => file[at] = random.u8(..),
        3 => file.insert(at, random.u8(..)),
        4 => drop(file.drain(span)),
        _ => drop(file.splice(at..at, original[span].iter().copied())),
    }
    file
}

const ROUNDS: usize = 250;
