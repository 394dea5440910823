//! Keeping the engine's credentials on the engine's machine.

use smithers_agents::Secrets;
use smithers_agents::secrets::names_a_credential;
use temporalio_client::Url;

use crate::message::Work;

/// Refuses work that holds a credential. Dropping it instead could bill another account.
pub(super) fn check(work: &Work, secrets: &Secrets) -> Result<(), String> {
    let env = match work {
        Work::Agent { request, .. } => &request.settings.env,
        Work::Command(process) => &process.env,
    };
    let is_credential = |name: &&str| {
        names_a_credential(name) || secrets.withheld_variables().any(|withheld| withheld == *name)
    };
    if let Some(name) = env.names().find(is_credential) {
        return Err(format!(
            "`env` sets {name}, and credentials are not sent to workers; set it in their \
             environment"
        ));
    }
    let text = serde_json::to_string(work).map_err(|error| error.to_string())?;
    if secrets.redact(&text) != text {
        return Err("its text or settings hold a secret, and secrets are not sent to workers; \
                    set it in their environment"
            .into());
    }
    Ok(())
}

/// A git URL as workers get it, which is without a password or a token.
pub(super) fn public_url(url: &str) -> String {
    match Url::parse(url) {
        Ok(mut parsed) if parsed.scheme().starts_with("http") || parsed.password().is_some() => {
            _ = parsed.set_password(None);
            // SSH needs its user, but over HTTP that is often the token.
            if parsed.scheme().starts_with("http") {
                _ = parsed.set_username("");
            }
            parsed.into()
        }
        _ => url.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_credentials_and_nothing_else() {
        for (url, public) in [
            ("https://me:hunter2@example.com/a.git", "https://example.com/a.git"),
            ("https://token@example.com/a.git", "https://example.com/a.git"),
            ("ssh://git:hunter2@example.com/a.git", "ssh://git@example.com/a.git"),
            ("git@example.com:a.git", "git@example.com:a.git"),
            ("/srv/a b.git", "/srv/a b.git"),
        ] {
            assert_eq!(public_url(url), public);
        }
    }
}
