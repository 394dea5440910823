//! How settings reach an agent, and how it refuses them.

use std::time::Duration;

use smithers_agents::agent::Settings;
use smithers_agents::*;
use smithers_core::*;

use super::{Trial, cause};

#[tokio::test]
async fn props_replace_an_agents_settings_but_add_to_its_deny_rules_and_its_env() {
    let script = ScriptedAgent::new([Turn::reply("Done.")]);
    let agent = claude().model("opus").max_turns(3).disallowed_tools(["Bash"]).env([("A", "1")]);
    let minute = Duration::from_secs(60);
    let workflow = workflow! {
        <Ask
            agent={agent} model="sonnet" disallowed_tools={["Write"]} env={[("B", "2")]}
            timeout={minute} read_only
        >"Work."</Ask>
    };
    script.play(workflow).await.unwrap();

    let settings = &script.requests()[0].settings;
    assert_eq!(settings.model.as_deref(), Some("sonnet"));
    assert_eq!((settings.max_turns, settings.timeout, settings.read_only), (Some(3), minute, true));
    assert_eq!(settings.disallowed_tools, ["Bash", "Write"]);
    assert_eq!(settings.env, Env::from([("A", "1"), ("B", "2")]));
}

#[test]
fn a_vendor_refuses_by_name_each_setting_that_it_does_not_list() {
    let mut settings = Settings::default();
    assert_eq!(settings.refuse_all_but("acme", &[]), Ok(()));
    settings.model = Some("large".into());
    settings.read_only = true;
    let refusal = |honoured| settings.refuse_all_but("acme", honoured).unwrap_err().message;
    assert!(refusal(&["read_only"]).contains("acme cannot honour `model`"));
    assert!(refusal(&["model"]).contains("acme cannot honour `read_only`"));
    assert_eq!(settings.refuse_all_but("acme", &["model", "read_only"]), Ok(()));
}

#[tokio::test]
async fn a_script_that_is_one_steps_own_agent_knows_that_steps_name() {
    let script = ScriptedAgent::new([Turn::reply("any"), Turn::reply("mine").for_step("review")]);
    let workflow = workflow! {
        let result = <Ask agent={script} name="review">"Work."</Ask>;
        assert_eq!(result.output, "mine");
    };
    Trial::new().await.runner().run(workflow).await.unwrap();
}

#[tokio::test]
async fn an_empty_prompt_passes_through_a_try() {
    for prompt in ["", " \n"] {
        let script = ScriptedAgent::new([Turn::reply("Done.")]);
        let ended = script.play(workflow! { <Try> <Claude>"{prompt}"</Claude> </Try> }).await;
        assert!(cause(ended).message.contains("the prompt is empty"));
    }
}
