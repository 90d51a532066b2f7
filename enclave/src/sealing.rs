//! Sealing keys and reports from the processor, through Teaclave's `sgx_tse`.

#![allow(unsafe_code, reason = "calls into C")]

use alloc::vec::Vec;

use lurkt_proto::{Buffer, Refusal, frame};
use lurkt_service::Sealing;
use sgx_types::{
    SGX_KEYPOLICY_MRSIGNER, SGX_KEYSELECT_SEAL, TSEAL_DEFAULT_FLAGSMASK, TSEAL_DEFAULT_MISCMASK,
    sgx_attributes_t, sgx_cpu_svn_t, sgx_key_id_t, sgx_key_request_t, sgx_report_t,
    sgx_target_info_t,
};

/// Keys that belong to this processor, the enclave's signer and product, and its debug flag.
///
/// The processor gives the key of any earlier version of its microcode or of the enclave, and of
/// no later one.
pub(crate) struct SignerKeys;

/// The fields of a key request that vary: CPUSVN, ISVSVN, CONFIGSVN and the key id. The others
/// are fixed in code, so that the host cannot ask for a key with a weaker policy.
type Versions = ([u8; 16], u16, u16, [u8; 32]);

impl Sealing for SignerKeys {
    fn request(&self, id: [u8; 32]) -> Vec<u8> {
        let own = sgx_tse::rsgx_self_report().body;
        let versions: Versions = (own.cpu_svn.svn, own.isv_svn, own.config_svn, id);
        let mut request = Buffer::default();
        frame::encode(&mut request, &versions);
        request.to_vec()
    }

    fn key(&self, request: &[u8]) -> Result<Buffer, Refusal> {
        let (svn, isv_svn, config_svn, id): Versions =
            frame::decode(request).map_err(|_| Refusal::BadSeal)?;
        let request = sgx_key_request_t {
            key_name: SGX_KEYSELECT_SEAL,
            key_policy: SGX_KEYPOLICY_MRSIGNER,
            isv_svn,
            config_svn,
            cpu_svn: sgx_cpu_svn_t { svn },
            key_id: sgx_key_id_t { id },
            attribute_mask: sgx_attributes_t {
                flags: TSEAL_DEFAULT_FLAGSMASK,
                xfrm: 0,
            },
            misc_mask: TSEAL_DEFAULT_MISCMASK,
            ..Default::default()
        };
        let mut key = Buffer::default();
        // SAFETY: the request is valid, and the key has room for its 16 bytes.
        match unsafe { sgx_get_key(&request, key.grow(16).as_mut_ptr()) } {
            0 => Ok(key),
            INVALID_CPUSVN | INVALID_ISVSVN => Err(Refusal::SealedByNewer),
            _ => Err(Refusal::BadSeal),
        }
    }

    /// A target only chooses which enclave can check the report, so any of the right size is safe.
    fn report(&self, target: &[u8], data: &[u8; 64]) -> Result<Vec<u8>, Refusal> {
        let target = Aligned(target.try_into().map_err(|_| Refusal::NoReport)?);
        let mut report = Aligned([0; _]);
        // SAFETY: all three are in the enclave, with the size and alignment of their C types.
        match unsafe { sgx_create_report(&target, data, &mut report) } {
            0 => Ok(report.0.to_vec()),
            _ => Err(Refusal::NoReport),
        }
    }
}

/// The bytes of a C structure.
#[repr(C, align(8))]
struct Aligned<const N: usize>([u8; N]);

// Teaclave's declarations return an enum that lacks the SDK's newer codes, and its wrapper leaves
// copies of the key on the stack.
unsafe extern "C" {
    fn sgx_get_key(request: *const sgx_key_request_t, key: *mut u8) -> u32;
    fn sgx_create_report(
        target: *const Aligned<{ size_of::<sgx_target_info_t>() }>,
        data: *const [u8; 64],
        report: *mut Aligned<{ size_of::<sgx_report_t>() }>,
    ) -> u32;
}

const INVALID_CPUSVN: u32 = sgx_types::sgx_status_t::SGX_ERROR_INVALID_CPUSVN as u32;
const INVALID_ISVSVN: u32 = sgx_types::sgx_status_t::SGX_ERROR_INVALID_ISVSVN as u32;
