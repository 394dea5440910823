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

const WITH_BRACES: [&str; 2] = [
    "Count with ${#files[@]}.\nThis line matters.\nEnd with ${name#}.",
    "# Rules {#rules}\nNothing closes it.",
];

#[tokio::test]
async fn a_file_with_no_values_is_sent_as_it_is() {
    for text in
        WITH_BRACES.into_iter().chain(["Keep ${{ secrets.NAME }} and {% if %} as they are."])
    {
        let file = Sandbox::new();
        let (script, path) = (ScriptedAgent::new([Turn::reply("Done.")]), file.write("a.md", text));
        script.play(workflow! { <Claude><Prompt file={path} /></Claude> }).await.unwrap();
        assert_eq!(script.prompts(), [text]);
    }
}

#[tokio::test]
async fn a_template_has_no_comments() {
    for text in WITH_BRACES {
        let template = format!("{text}\n{{% if round %}}{{{{ code }}}}{{% endif %}}");
        assert_eq!(rendered(Some(&template), "x").await.unwrap(), format!("{text}\nx"));
    }
}

#[tokio::test]
async fn a_missing_or_bad_file_is_a_fault_of_set_up() {
    let sandbox = Sandbox::new();
    let utf16 = sandbox.write("utf16.md", "H\0i\0");
    for file in [sandbox.path("missing.md"), sandbox.write("bad.md", "{{ cdoe }}"), utf16] {
        let script = ScriptedAgent::new([Turn::reply("Done.")]);
        let ended = script.play(workflow! { <Claude><Prompt file={file} code=1 /></Claude> }).await;
        assert!(ended.unwrap_err().failure().unwrap().is_setup_fault());
    }
}
