//! A worktree is ready to work in: `copy`, `.worktreeinclude`, `setup` and submodules.

use smithers::{Flow, Try, workflow};
use smithers_agents::git::{Commit, Diff, Merge, Worktree};
use smithers_checkpoints::{Change, Store};

use super::{Project, Sh};

const IGNORE_MORE: &str =
    "printf 'node_modules/\\ndata/\\n.venv/\\n' >>.gitignore; git commit -qam Ignore";

/// A submodule at `lib`, which has one of its own at `lib/inner`.
const SUBMODULES: &str =
    "set -e; alias g='git -c protocol.file.allow=always -c user.name=T -c user.email=t@example.com'
    for name in inner lib; do git init -q -b main ../$name; echo $name >../$name/file; done
    (cd ../inner; git add -A; g commit -qm Inner)
    (cd ../lib; g submodule -q add ../inner inner; git add -A; g commit -qm Lib)
    g submodule -q add ../lib lib; g submodule -q update --init --recursive; git commit -qm Lib";

/// A line with which the user moves `lib` on the target.
fn bump_in(project: &Project) -> String {
    format!(
        "cd '{}/lib'; echo newer >file; git -c user.name=T -c user.email=t@example.com commit -qam Newer
         cd ..; git commit -qam Bump",
        project.sandbox.dir().display()
    )
}

impl Project {
    fn summary(&self) -> String {
        self.summary.lock().join("\n")
    }

    /// What `ls` finds of the ignored files in a worktree with this `copy`.
    async fn copies(&self, execution: &str, copy: &[&str]) -> String {
        let list = format!("git ls-files -o >'{}'", self.sandbox.path("found").display());
        let flow = workflow! { <Worktree branch="w" copy={copy}><Sh run={list} /></Worktree> };
        assert_eq!(self.run_as(execution, flow).await.to_string(), "completed");
        self.sh("xargs <../found")
    }

    async fn is_refused(&self, flow: Flow<'_>, words: &str) {
        let outcome = self.run(flow).await;
        assert!(outcome.failure().is_some_and(|it| it.is_setup_fault()), "{outcome}");
        assert!(outcome.to_string().contains(words), "{outcome}");
        assert_eq!(self.sh("git branch --format='%(refname:short)'"), "main");
    }
}

#[tokio::test]
async fn the_steps_and_the_check_have_what_was_copied_and_set_up() {
    let project = Project::new().await;
    project.sh(&format!("{IGNORE_MORE}; echo key >.env; chmod 600 .env"));
    let ready = "test $(cat node_modules/made) = key && test $(stat -c %a .env) = 600";
    project
        .completes(workflow! {
            <Worktree branch="w" copy={[".env"]} setup="mkdir node_modules; cp .env node_modules/made; echo Installed">
                <Sh run={format!("{ready} && echo 1 >one")} />
                <Merge check={ready} />
            </Worktree>
        })
        .await;
    assert_eq!(project.sh("git ls-files | xargs"), ".gitignore a.txt b.txt one");
    project.assert_tidy();

    let tasks = project.db.with_execution("first").tasks();
    let setup = tasks.list().await.unwrap().remove(0);
    assert_eq!((&*setup.component_type, &*setup.path), ("setup", "Worktree"));
    let transcript = tasks.transcript(setup.id, smithers_db::Page::ALL).await.unwrap();
    assert!(format!("{:?}", transcript[1]).contains("Installed"), "{transcript:?}");
}

#[tokio::test]
async fn one_notice_names_what_the_worktrees_lack() {
    let project = Project::new().await;
    project.sh(&format!(
        "{IGNORE_MORE}; mkdir -p api node_modules/x; touch api/code; git add -A; git commit -qm Api
         touch .env given.env api/.env api/deep.env node_modules/x/y new.txt; echo mine >>a.txt"
    ));
    project
        .completes(workflow! {
            for branch in ["one", "two"] {
                <Worktree branch={branch} copy="given.env"><Sh run="true" /></Worktree>
            }
        })
        .await;
    assert_eq!(
        project.summary(),
        r#"the worktree lacks the ignored ".env", "api/.env", "node_modules/", which `copy` or `setup` can provide; and your uncommitted changes to "a.txt", "new.txt""#
    );
}

#[tokio::test]
async fn the_runs_database_is_not_copied_and_neither_it_nor_agents_set_up_counts_as_lacking() {
    for database in ["data/run.db", "run.env", "run.db"] {
        let mut project = Project::new().await;
        project.sh(&format!(
            "echo CLAUDE.local.md >>.gitignore; {IGNORE_MORE}
             mkdir -p .claude $(dirname {database}); touch CLAUDE.local.md .claude/settings.local.json"
        ));
        project.db = smithers_db::Db::open(project.sandbox.dir().join(database)).await.unwrap();
        assert_eq!(project.copies("first", &["*.env", "data/*"]).await, "", "{database}");
        assert_eq!(project.summary(), "", "{database}");
    }
}

#[tokio::test]
async fn copy_takes_patterns_and_searches_a_dependency_folder_only_by_name() {
    let project = Project::new().await;
    project.sh(&format!(
        "{IGNORE_MORE}; mkdir -p api data/in node_modules/x
         touch .env api/.env ':odd [1].env' data/in/rows node_modules/x/.env"
    ));
    let cases: [(&[&str], &str); 6] = [
        (&[".env"], ".env api/.env"),
        (&["./.env"], ".env"),
        (&["*.env", "!api/.env"], ".env :odd [1].env"),
        (&["data"], "data/in/rows"),
        (&["data/in/rows", "a.txt"], "data/in/rows"),
        (&["node_modules/"], "node_modules/x/.env"),
    ];
    for (index, (copy, found)) in cases.into_iter().enumerate() {
        assert_eq!(project.copies(&index.to_string(), copy).await, found, "{copy:?}");
        assert!(!project.summary().contains("finds no"), "{}", project.summary());
    }
    assert_eq!(project.copies("misspelt", &[".evn", "../home"]).await, "");
    assert!(project.summary().contains(r#"`copy` finds no ignored ".evn""#));
    assert!(project.summary().contains(r#"`copy` finds no ignored "../home""#));
}

#[tokio::test]
async fn the_include_file_is_read_however_an_editor_saved_it() {
    let project = Project::new().await;
    project.sh("touch .env b.env c.env d.env");
    let forms = [
        ".env\nb.env\n",
        "\u{feff}.env\r\n\r\n# The other\r\nb.env",
        ".env\rb.env\r",
        "  .env  \n\tb.env\t\n",
    ];
    for (index, text) in forms.into_iter().enumerate() {
        project.sandbox.write("project/.worktreeinclude", text);
        let found = project.copies(&index.to_string(), &["c.env"]).await;
        assert_eq!(found, ".env b.env c.env", "{text:?}");
    }
    project.sh(r"printf '\377\376.\0e\0n\0v\0' >.worktreeinclude");
    project
        .is_refused(workflow! { <Worktree branch="w"><Merge /></Worktree> }, "is not UTF-8")
        .await;
}

#[tokio::test]
async fn a_write_to_a_copy_never_reaches_the_original() {
    let project = Project::new().await;
    project.sh(&format!(
        "{IGNORE_MORE}; mkdir -p node_modules/.bin ../keys
         for file in .env ../keys/key hidden.env node_modules/tool; do echo mine >$file; done
         ln -s $PWD/../keys/key outside.env; ln -s hidden.env relative.env; ln -s $PWD/a.txt tracked.env
         ln -s ../tool node_modules/.bin/near; ln -s $PWD/node_modules/tool node_modules/.bin/far"
    ));
    let files =
        ".env outside.env relative.env tracked.env node_modules/.bin/near node_modules/.bin/far";
    let write = format!(
        "set -e; test -L node_modules/.bin/near; for file in {files}; do test -s $file; echo x >>$file; done"
    );
    project
        .completes(workflow! {
            <Worktree branch="w" copy={["*.env", "!hidden.env", "node_modules"]}><Sh run={write} /></Worktree>
        })
        .await;
    assert_eq!(project.sh(&format!("cat {files} | xargs")), "mine mine mine a mine mine");
}

#[tokio::test]
async fn a_copied_file_reaches_no_commit_diff_or_checkpoint_whatever_the_agent_does() {
    for exposes in ["rm .gitignore", "echo '!.env' >>.gitignore", "git add -f .env"] {
        let project = Project::new().await;
        project.sh("echo hunter2 >.env");
        project
            .completes(workflow! {
                <Worktree branch="w" copy=".env">
                    <Sh run={format!("echo 1 >one; {exposes}")} />
                    let diff = <Diff />;
                    assert!(diff.contains("one") && !diff.contains("hunter2"), "{diff}");
                    <Commit message="Work" />
                    <Merge check="test -e .env" />
                </Worktree>
            })
            .await;
        assert_eq!(project.sh("git log --all --reflog --format=%s -- .env; cat one"), "1");
        let db = project.db.with_execution("first");
        let store = Store::of(&db).unwrap();
        let changes = Change::all(&db).await.unwrap();
        let own: Vec<_> = changes.iter().filter(|it| it.dir != project.sandbox.dir()).collect();
        assert_eq!(own.len(), 3);
        for change in own {
            let files = store.files(change.after.as_ref().unwrap()).await.unwrap();
            assert!(!files.keys().any(|path| path.ends_with(".env")), "{exposes}: {}", change.path);
        }
    }
}

#[tokio::test]
async fn what_could_be_committed_is_not_copied() {
    let flow =
        || workflow! { <Worktree branch="w" copy="secret"><Sh run="test -e secret" /></Worktree> };
    let project = Project::new().await;
    project.sh("touch secret");
    project.is_refused(flow(), r#"add "secret" to `.gitignore`"#).await;
    project.sh("echo secret >>.gitignore");
    project.is_refused(flow(), r#"own rules do not ignore "secret""#).await;
    project.sh("git commit -qam Ignore");
    project.completes(flow()).await;
}

#[tokio::test]
async fn a_virtual_environment_is_not_copied() {
    let project = Project::new().await;
    project.sh(&format!("{IGNORE_MORE}; mkdir -p .venv/bin; touch .venv/pyvenv.cfg .venv/bin/pip"));
    assert_eq!(project.copies("first", &[".venv"]).await, "");
    assert!(project.summary().contains("have `setup` make one"), "{}", project.summary());
}

#[tokio::test]
async fn a_setup_that_fails_stops_the_work_and_a_resume_starts_from_the_mended_base() {
    let flow = || {
        workflow! {
            <Try><Worktree branch="w" setup="sh install"><Sh run="cp made.env one" /><Merge /></Worktree></Try>
        }
    };
    let project = Project::new().await;
    let commit = |script: &str| {
        project.sandbox.write("project/install", script);
        project.sh("git add -A; git commit -qm Install");
    };
    commit("touch half.env; echo 'No such package'; exit 7");
    project.is_refused(flow(), "code 7; mend it, then resume\nNo such package").await;
    commit("echo lock >>a.txt; touch stray");
    project.is_refused(flow(), r#"`setup` changed "a.txt", "stray""#).await;
    commit("test ! -e half.env && echo made >made.env");
    project.completes(flow()).await;
    assert_eq!(project.sh("cat one"), "made");
    project.assert_tidy();
}

#[tokio::test]
async fn a_setup_that_is_cut_short_starts_over_and_one_that_finished_does_not() {
    let project = Project::new().await;
    let root = project.sandbox.path("");
    let root = root.display();
    let setup = format!(
        "test ! -e half.env && touch half.env && echo setup >>{root}/log && {{ test -e {root}/go || sleep 600; }}"
    );
    let flow = |gate: &'static str| {
        let setup = setup.clone();
        workflow! { <Worktree branch="w" setup={setup}><Sh run={gate} /></Worktree> }
    };
    tokio::select! {
        outcome = project.run(flow("false")) => panic!("the run ended before its kill: {outcome}"),
        () = crate::eventually("the setup", || project.sandbox.read("log").is_some()) => {}
    }
    project.sandbox.write("go", "");
    project.fails(flow("false"), "`false`").await;
    project.completes(flow("true")).await;
    assert_eq!(project.sh("xargs <../log"), "setup setup");
    project.assert_tidy();
}

#[tokio::test]
async fn a_resume_gives_an_open_worktree_what_has_been_added_or_corrected() {
    let project = Project::new().await;
    project.sh("echo wrong >.env; touch -d yesterday .env");
    let flow = |copy: &'static [&'static str], setup: &'static str| {
        workflow! {
            <Worktree branch="w" copy={copy} setup={setup}>
                <Sh run="echo 1 >one" />
                <Sh run="grep right .env && test -e made.env" />
                <Merge />
            </Worktree>
        }
    };
    project.fails(flow(&[], ""), "grep").await;
    project.fails(flow(&[".env"], "touch made.env"), "grep").await;
    project.sh("echo right >.env");
    project.completes(flow(&[".env"], "touch made.env")).await;
    assert_eq!(project.sh("cat one"), "1");
    project.assert_tidy();
}

#[tokio::test]
async fn what_a_failed_setup_wrote_in_an_open_worktree_never_passes_for_a_steps_work() {
    let flow = |copy: &'static [&'static str], setup: &'static str| {
        workflow! {
            <Worktree branch="w" copy={copy} setup={setup}>
                <Sh run="echo 1 >one" />
                <Merge check="grep right .env && test -e made.env" />
            </Worktree>
        }
    };
    let project = Project::new().await;
    project.sh("echo wrong >.env; touch -d yesterday .env");
    project.fails(flow(&[], ""), "grep").await;
    let setup = "touch made.env; grep right .env";
    project.fails(flow(&[".env"], setup), "the worktree's `setup`").await;
    project.sh("echo right >.env");
    for _ in 0..2 {
        project.fails(flow(&[".env"], "echo lock >a.txt"), r#"`setup` changed "a.txt""#).await;
    }
    project.sh(&format!("git -C '{}' restore a.txt", project.worktree("w").display()));
    project.completes(flow(&[".env"], setup)).await;
    assert_eq!(project.sh("git show --format= --name-only"), "one");
}

#[tokio::test]
async fn an_inner_worktree_copies_from_the_users_checkout_and_sets_up_in_the_runs_subfolder() {
    let project = Project::new().await;
    project.sh("mkdir app; touch app/.env");
    let flow = workflow! {
        <Worktree branch="outer">
            <Worktree branch="inner" copy=".env" setup="cp .env made.env"><Sh run="test -e made.env" /></Worktree>
        </Worktree>
    };
    project.runner(&project.sandbox.path("project/app"), "first").run(flow).await.unwrap();
}

#[tokio::test]
async fn submodules_are_checked_out_with_no_remote_and_go_with_the_worktree() {
    let project = Project::new().await;
    project.sh(&format!("{SUBMODULES}; rm -rf ../lib ../inner"));
    let has_them = "test \"$(cat lib/file lib/inner/file | xargs)\" = 'lib inner'";
    let origin = "test $(git -C lib config remote.origin.url) = $(git config submodule.lib.url)";
    project
        .completes(workflow! {
            <Worktree branch="w">
                <Sh run={format!("{has_them} && {origin} && echo 1 >one")} />
                <Merge check={has_them} />
            </Worktree>
        })
        .await;
    assert_eq!(project.sh("git show --format= --name-only"), "one");
    project.assert_tidy();
}

#[tokio::test]
async fn the_check_sees_a_submodule_as_the_target_has_moved_it() {
    let project = Project::new().await;
    project.sh(SUBMODULES);
    let bump = bump_in(&project);
    project
        .completes(workflow! {
            <Worktree branch="w">
                <Sh run="echo 1 >one" />
                <Sh run={bump} />
                <Merge check="grep newer lib/file" />
            </Worktree>
        })
        .await;
    assert_eq!(project.sh("git show --format= --name-only"), "one");
    project.assert_tidy();
}

#[tokio::test]
async fn a_worktree_with_work_in_a_submodule_is_kept() {
    let project = Project::new().await;
    project.sh(SUBMODULES);
    let commit = "git -c user.name=T -c user.email=t@example.com commit -qm Work --allow-empty";
    let works = [
        "echo x >lib/inner/new".to_owned(),
        format!("cd lib; git switch -qc side; {commit}; git checkout -q --detach HEAD^"),
        format!("cd lib; {commit}; cd ..; git commit -qam Bump"),
        "rm -rf lib; mkdir lib; echo x >lib/new".to_owned(),
    ];
    for (index, work) in works.iter().enumerate() {
        let branch = format!("w{index}");
        let name = branch.clone();
        let flow = workflow! { <Worktree branch={name}><Sh run={work} /></Worktree> };
        assert_eq!(project.run_as(&branch, flow).await.to_string(), "completed");
        assert!(project.worktree(&branch).join("lib").exists(), "{work}");
    }
}

#[tokio::test]
async fn a_submodule_that_the_agents_own_merge_left_behind_does_not_move_back() {
    let project = Project::new().await;
    project.sh(SUBMODULES);
    let bump = bump_in(&project);
    project
        .completes(workflow! {
            <Worktree branch="w">
                <Sh run={bump} />
                <Sh run="git merge -q main && echo 1 >one" />
                <Merge check="grep newer lib/file" />
            </Worktree>
        })
        .await;
    assert_eq!(project.sh("git show --format= --name-only"), "one");
}

#[tokio::test]
async fn a_submodule_may_move_to_a_published_commit_and_not_to_one_of_the_users_own() {
    for (commit, lands) in [("origin/main", true), ("$(cat $(git config test.own))", false)] {
        let project = Project::new().await;
        project.sh(&format!(
            "{SUBMODULES}; git -C ../lib -c user.name=T -c user.email=t@example.com commit -qm New --allow-empty
             cd lib; git fetch -q; git branch own $(g commit-tree -p HEAD -m Own HEAD^{{tree}})
             git rev-parse own >../../own; git -C .. config test.own $PWD/../../own"
        ));
        let moves = format!("commit={commit}; git -C lib checkout -q $commit");
        let flow = workflow! { <Worktree branch="w"><Sh run={moves} /><Merge /></Worktree> };
        let outcome = project.run(flow).await.to_string();
        assert!(
            outcome.contains(if lands { "completed" } else { "nobody else could fetch" }),
            "{outcome}"
        );
        assert_eq!(project.log().ends_with("Land w"), lands);
    }
}
