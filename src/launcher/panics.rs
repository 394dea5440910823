//! Keeping secrets out of the message that Rust prints for a panic.

use std::io::Write;

use smithers_core::engine::RunSecrets;

/// Leaves a panic to the present hook, unless its message holds a secret.
pub(super) fn redact_messages(secrets: RunSecrets) {
    let present_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let redactor = secrets.redactor();
        let mut message = panic.to_string();
        if redactor.finds(&message) {
            redactor.redact(&mut message);
            let _ = writeln!(std::io::stderr(), "{message}");
        } else {
            present_hook(panic);
        }
    }));
}
