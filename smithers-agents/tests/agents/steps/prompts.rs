//! Prompts from files.

use smithers_agents::*;
use smithers_core::*;
use smithers_testkit::Sandbox;

async fn rendered(template: Option<&str>, code: &str) -> Result<String, String> {
    let sandbox = Sandbox::new();
    let file =
        template.map_or_else(|| sandbox.path("review.md"), |text| sandbox.write("review.md", text));
    let (script, code) = (ScriptedAgent::new([Turn::reply("Done.")]), code.to_owned());
    let ended = script
        .play(workflow! { <Claude><Prompt file={file} code={code} round=2 /></Claude> })
        .await;
    assert_eq!(script.prompts().len(), usize::from(ended.is_ok()));
    ended.map(|_| script.prompts().remove(0)).map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_bom_line_endings_and_stray_lines_change_nothing_and_values_stay_text() {
    let (clean, code) = ("Round {{ round }}.\n\n{{ code }}\n", "<a> & {{ round }} {% if %}\r\n");
    for template in [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("{clean}\n  \n"),
    ] {
        assert_eq!(rendered(Some(&template), code).await.unwrap(), format!("Round 2.\n\n{code}"));
    }
}

#[tokio::test]
async fn an_unknown_name_or_a_missing_file_is_named_before_any_call() {
    let error = rendered(Some("Review.\n{{ cdoe }}"), "").await.unwrap_err();
    assert!(error.contains("review.md, line 2") && error.contains("`cdoe`"), "{error}");
    let error = rendered(Some("{{\u{a0}code }}"), "").await.unwrap_err();
    assert!(error.contains(r"`\u{a0}`"), "{error}");
    let error = rendered(None, "").await.unwrap_err();
    assert!(error.contains("review.md") && error.contains("No such file"), "{error}");
    assert!(rendered(Some("\n"), "").await.unwrap_err().contains("the prompt is empty"));
}
