//! What a confined command can and cannot do.

use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::Duration;

use smithers::*;
use smithers_agents::git::Worktree;
use smithers_agents::*;

use super::{EVERYTHING, Project, only};

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_command_can_do_none_of_what_it_could_outside() {
    let project = Project::new().await;
    let (env, private) = (project.env(), project.private());
    let workflow = workflow! {
        <Sandbox hide={private}>
            let in_place = <Command run="bash probe.sh" env={env} />;
            assert_eq!(in_place.output.trim(), "");
            <Worktree branch="work">
                let in_worktree = <Command run="bash probe.sh" env={env} />;
                assert_eq!(in_worktree.output.trim(), "");
            </Worktree>
        </Sandbox>
        let outside = <Command run="bash probe.sh" env={env} />;
        assert_eq!(outside.output.trim(), EVERYTHING);
    };
    project.run(workflow).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn the_props_open_only_what_they_name_and_a_nested_sandbox_narrows() {
    let project = Project::new().await;
    let env = project.env();
    let workflow = workflow! {
        <Sandbox network writable={["../outside"]}>
            let outer = <Command run="bash probe.sh" env={env} />;
            assert_eq!(outer.output.trim(), "write-outside connect read-hidden");
            <Sandbox hide={["../private"]}>
                <Sandbox>
                    let inner = <Command run="bash probe.sh" env={env} />;
                    assert_eq!(inner.output.trim(), "");
                </Sandbox>
            </Sandbox>
        </Sandbox>
    };
    project.run(workflow).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn cargo_test_and_npm_test_work_and_their_tests_are_confined() {
    let project = Project::new().await;
    let manifest = "[package]\nname = 'tested'\nedition = '2021'\n[lib]\ndoctest = false\n";
    project.folders.write("project/Cargo.toml", manifest);
    project.folders.write(
        "project/src/lib.rs",
        r#"#[test]
        fn probe() {
            std::fs::write(std::env::temp_dir().join("scratch"), "").unwrap();
            let run = std::process::Command::new("bash").arg("probe.sh").output().unwrap();
            assert_eq!(run.stdout, b"\n");
        }"#,
    );
    project.folders.write("project/package.json", r#"{"scripts": {"test": "node --test"}}"#);
    project.folders.write(
        "project/probe.test.js",
        "require('node:test')('probe', () => require('node:assert').equal(
            require('node:child_process').execSync('bash probe.sh').toString(), '\\n'))",
    );
    let mut variables = project.folders.env();
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    variables.insert("PATH".into(), format!("{toolchain}:{}", std::env::var("PATH").unwrap()));
    variables.insert("npm_config_update_notifier".into(), "false".into());
    let (env, private) = (only(variables), project.private());
    let workflow = workflow! {
        <Sandbox hide={private}>
            let cargo = <Command run="cargo test" env={env} />;
            assert!(cargo.output.contains("1 passed"), "{}", cargo.output);
            let npm = <Command run="npm test" env={env} />;
            assert!(npm.output.contains("pass 1"), "{}", npm.output);
        </Sandbox>
    };
    project.run(workflow).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn its_temporary_folder_is_its_own_and_has_none_of_the_machines_sockets() {
    let project = Project::new().await;
    let elsewhere = tempfile::tempdir_in("/tmp").unwrap();
    let socket = elsewhere.path().join("socket");
    let _listener = UnixListener::bind(&socket).unwrap();
    let left = elsewhere.path().with_extension("left");
    let line = format!("test ! -e {} && touch {} \"$TMPDIR/x\"", socket.display(), left.display());
    let env = project.env();
    project.run(workflow! { <Sandbox><Command run={&line} env={env} /></Sandbox> {()} }).await;
    assert!(!left.exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_hidden_path_in_its_directory_cannot_be_moved_into_view() {
    let project = Project::new().await;
    project.folders.write("project/config/keys/key", "hidden");
    project.folders.write("project/.env", "hidden");
    let env = project.env();
    let workflow = workflow! {
        <Sandbox hide={["config/keys", ".env"]}>
            <Command run="mv config moved; mv .env env; echo new >.env" env={env} allow_failure />
            let found = <Command run="grep -rx hidden . ; cat .env" env={env} />;
            assert_eq!(found.output, "");
        </Sandbox>
    };
    project.run(workflow).await;
    assert_eq!(project.repo.sh("cat .env config/keys/key"), "hiddenhidden");
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_hidden_file_is_hidden_both_in_the_main_checkout_and_in_the_worktree_s_copy() {
    let project = Project::new().await;
    project
        .repo
        .sh("mkdir web; touch web/page; echo .env >.gitignore; git add -A; git commit -qm web");
    let original = project.folders.write("project/.env", "hidden");
    let (env, line) = (project.env(), format!("cat ../.env {}", original.display()));
    let workflow = workflow! {
        <Sandbox hide={[".env"]}>
            <Worktree branch="inner" copy=".env">
                let read = <Command run={&line} dir="web" env={env} />;
                assert_eq!(read.output, "");
            </Worktree>
        </Sandbox>
        <Worktree branch="outer" copy=".env">
            <Sandbox hide={[".env"]}>
                let read = <Command run={&line} dir="web" env={env} />;
                assert_eq!(read.output, "");
            </Sandbox>
            let read = <Command run={&line} dir="web" env={env} />;
            assert_eq!(read.output, "hiddenhidden");
        </Worktree>
    };
    project.run(workflow).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn credentials_are_hidden_in_the_folders_that_variables_move_them_to() {
    let project = Project::new().await;
    for name in ["gh/hosts.yml", "credentials.toml", "opencode/auth.json", ".gemini/key", "npm"] {
        project.folders.write(&format!("moved/{name}"), "hidden");
    }
    project.folders.write("moved/config.toml", "open");
    let moved = project.folders.path("moved").display().to_string();
    let mut env = project.env().set("NPM_CONFIG_USERCONFIG", format!("{moved}/npm"));
    for variable in ["CARGO_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
        env = env.set(variable, &moved);
    }
    let workflow = workflow! {
        <Sandbox>
            let found = <Command run="grep -rhx -e hidden -e open ../moved" env={env} />;
            assert_eq!(found.output.trim(), "open");
        </Sandbox>
    };
    project.run(workflow).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_database_in_its_directory_is_read_only() {
    let mut project = Project::new().await;
    std::fs::create_dir(project.folders.path("project/data")).unwrap();
    project.db = smithers_db::Db::open(project.folders.path("project/data/run.db")).await.unwrap();
    let line = "for path in data data/run.db*; do mv $path gone 2>/dev/null && echo $path; done
                (: >>data/run.db-wal) 2>/dev/null && echo wrote; touch data/other";
    let env = project.env();
    let workflow = workflow! {
        <Sandbox>
            let tried = <Command run={line} env={env} />;
            assert_eq!(tried.output, "");
        </Sandbox>
    };
    project.run(workflow).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_timeout_lets_it_clean_up_and_nothing_outlives_it() {
    let project = Project::new().await;
    let env = project.env();
    let daemon =
        "setsid flock held sleep 600 >/dev/null 2>&1 & until [ -e held ]; do sleep 0.1; done";
    let workflow = workflow! {
        <Sandbox>
            let slow = <Command
                run="trap 'sleep 0.2; echo cleaned; exit' TERM; sleep 600 & wait"
                env={env} timeout={Duration::from_secs(3)} allow_failure
            />;
            assert!(slow.output.starts_with("cleaned") && slow.exit_code.is_none(), "{slow:?}");
            <Command run={daemon} env={env} />
        </Sandbox>
        <Command run="flock --nonblock held true" />
        {()}
    };
    project.run(workflow).await;
}
