//! Taking changes back from a directory, with no workflow.

use smithers_checkpoints::{Difference, Overlap, Store, WorkTree};

use super::*;

/// A project whose steps are lines of shell.
struct Steps {
    project: Project,
    files: WorkTree,
    changes: Vec<Vec<Difference>>,
}

impl Steps {
    async fn after(set_up: &str) -> Self {
        let project = Project::new().await;
        project.sh(set_up);
        let store = Store::beside(&project.sandbox.write("db", "")).unwrap();
        let files = store.work_tree(&project.sandbox.dir()).await.unwrap();
        Self { project, files, changes: Vec::new() }
    }

    fn sh(&self, script: &str) -> String {
        self.project.sh(script)
    }

    async fn step(&mut self, script: &str) {
        let before = self.files.checkpoint().await.unwrap();
        self.sh(script);
        let after = self.files.checkpoint().await.unwrap();
        self.changes.push(self.files.store().diff(&before, &after).await.unwrap());
    }

    /// Gives the number of files that it changed.
    async fn take_back(&self) -> anyhow::Result<usize> {
        let plan = self.files.plan_take_back(&self.changes).await?;
        let count = plan.differences().len();
        plan.apply().await?;
        Ok(count)
    }

    /// Every name, mode and content outside the git folder.
    fn listing(&self) -> String {
        self.sh("find . -path ./.git -prune -o -type f -exec cksum {} + | sort
                 find . -path ./.git -prune -o -exec ls -ld {} + | awk '{print $1, $9, $11}' | sort")
    }

    async fn assert_overlap(&self, paths: &[&str]) {
        let before = self.listing();
        let error = self.take_back().await.unwrap_err();
        let paths: Vec<_> = paths.iter().map(PathBuf::from).collect();
        assert_eq!(error.downcast_ref::<Overlap>().expect("an overlap").paths, paths);
        assert_eq!(self.listing(), before);
    }
}

#[tokio::test]
async fn contents_modes_links_and_folders_come_back_and_a_second_time_does_nothing() {
    let mut steps =
        Steps::after("mkdir d; echo x >d/x; ln -s a.txt l; echo s >p; chmod 600 p").await;
    let before = steps.listing();
    steps
        .step("rm a.txt; mkdir -p a.txt/in new/deep; echo 1 >a.txt/in/f; echo 1 >new/deep/f")
        .await;
    steps.step("rm -r d l; echo file >d; ln -s b.txt l; chmod +x b.txt; echo more >>p").await;
    assert_eq!(steps.take_back().await.unwrap(), 8);
    assert_eq!(steps.listing(), before);
    assert_eq!(steps.take_back().await.unwrap(), 0);
}

#[tokio::test]
async fn edits_from_between_two_steps_and_from_after_them_are_kept() {
    let mut steps = Steps::after("seq 9 >n").await;
    let edit = |from: &str, to: &str| format!("sed 's/^{from}$/{to}/' n >t; mv t n");
    steps.step(&edit("1", "first")).await;
    steps.sh(&edit("5", "between"));
    steps.step(&edit("first", "second")).await;
    steps.sh(&format!("{}; chmod +x n; echo mine >mine", edit("9", "after")));
    assert_eq!(steps.take_back().await.unwrap(), 1);
    assert_eq!(steps.sh("test -x n && cat n mine | xargs"), "1 2 3 4 between 6 7 8 after mine");
    assert_eq!(steps.take_back().await.unwrap(), 0);
}

#[tokio::test]
async fn an_edit_in_the_same_place_is_refused_by_name_and_nothing_is_touched() {
    let mut steps = Steps::after("printf '\\0' >bin; seq 9 >>bin").await;
    steps.step("echo step >a.txt; rm b.txt; echo 1 >new; echo 1 >other; echo 1 >>bin").await;
    steps.sh("echo mine >a.txt; echo mine >b.txt; echo mine >>new; echo mine >>bin");
    steps.assert_overlap(&["a.txt", "b.txt", "bin", "new"]).await;
}

#[tokio::test]
async fn an_ignored_or_left_out_file_in_the_way_is_refused_by_name() {
    let mut steps = Steps::after("echo 1 >c").await;
    steps.step("rm a.txt b.txt; mkdir a.txt; echo 1 >a.txt/f; echo 2 >c").await;
    steps.sh("echo key >a.txt/my.env; echo b.txt >>.gitignore; echo mine >b.txt");
    steps.sh("git rm -q --cached b.txt; dd if=/dev/null of=c bs=1 seek=2147483648");
    let error = steps.take_back().await.unwrap_err().downcast::<Overlap>().unwrap();
    assert_eq!(error.paths, ["a.txt/my.env", "b.txt", "c"].map(PathBuf::from));
    assert_eq!(steps.sh("cat a.txt/my.env b.txt a.txt/f"), "key\nmine\n1");
}

#[tokio::test]
async fn a_file_that_comes_back_under_an_ignore_rule_counts_as_back() {
    let mut steps = Steps::after("echo 1 >notes").await;
    steps.step("rm notes").await;
    steps.sh("echo notes >>.gitignore");
    assert_eq!(steps.take_back().await.unwrap(), 1);
    assert_eq!(steps.take_back().await.unwrap(), 0);
    assert_eq!(steps.sh("cat notes"), "1");
}

#[tokio::test]
async fn nothing_is_written_through_a_link() {
    let mut steps = Steps::after("mkdir d ../outside; echo x >d/x").await;
    steps.step("rm -r d").await;
    let plan = steps.files.plan_take_back(&steps.changes).await.unwrap();
    steps.sh("ln -s ../outside d");
    assert!(plan.apply().await.is_err());
    steps.assert_overlap(&["d"]).await;
    assert_eq!(steps.sh("ls ../outside"), "");
}

#[tokio::test]
async fn nothing_is_touched_if_a_file_changes_or_the_store_loses_one_after_the_plan() {
    let lose = "id=$(echo b | git hash-object --stdin)
                rm ../db-checkpoints/objects/$(echo $id | cut -c-2)/$(echo $id | cut -c3-)";
    for (mishap, words) in [("echo 3 >b.txt", "`b.txt` has changed"), (lose, "missing")] {
        let mut steps = Steps::after("true").await;
        steps.step("echo 1 >a.txt; echo 2 >b.txt; echo 1 >new").await;
        let plan = steps.files.plan_take_back(&steps.changes).await.unwrap();
        steps.sh(mishap);
        let before = steps.listing();
        let error = format!("{:#}", plan.apply().await.unwrap_err());
        assert!(error.contains(words), "{error}");
        assert!(steps.take_back().await.is_err());
        assert_eq!(steps.listing(), before);
    }
}

#[tokio::test]
async fn a_private_file_or_folder_that_was_deleted_comes_back_private() {
    let mut steps =
        Steps::after("umask 077; echo 1 >key; mkdir d; echo 1 >d/x; chmod 644 d/x").await;
    steps.step("true").await;
    steps.sh("chmod 640 a.txt");
    let before = steps.listing();
    steps.step("rm -r key d a.txt").await;
    // As for `smithers undo`, the process that takes it back never saw the files.
    let store = Store::beside(&steps.project.sandbox.path("db")).unwrap();
    steps.files = store.work_tree(&steps.project.sandbox.dir()).await.unwrap();
    assert_eq!(steps.take_back().await.unwrap(), 3);
    assert_eq!(steps.listing(), before);
}
