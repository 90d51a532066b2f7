//! The generated parts of the page.

use std::ops::Range;

use anyhow::{Context, Result};

/// Puts `text` between the lines `<!-- ID -->` and `<!-- /ID -->`.
pub(super) fn fill(page: &mut String, id: &str, text: &str) -> Result<()> {
    let range = between_markers(page, id)
        .with_context(|| format!("the page lacks the markers <!-- {id} --> and <!-- /{id} -->"))?;
    page.replace_range(range, &format!("\n\n{}\n\n", text.trim_end()));
    Ok(())
}

fn between_markers(page: &str, id: &str) -> Option<Range<usize>> {
    let opening = format!("<!-- {id} -->");
    let start = page.find(&opening)? + opening.len();
    Some(start..start + page[start..].find(&format!("<!-- /{id} -->"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_only_what_is_between_the_markers() {
        let mut page = "<!-- a-b -->1<!-- /a-b --><!-- a -->2<!-- /a -->3".to_owned();
        fill(&mut page, "a", "new").unwrap();
        assert_eq!(
            page,
            "<!-- a-b -->1<!-- /a-b --><!-- a -->\n\nnew\n\n<!-- /a -->3"
        );
        assert!(fill(&mut page, "b", "new").is_err());
    }
}
