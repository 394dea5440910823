//! What several changes add up to, and the patch of that.

use smithers_checkpoints::{Change, Store, WorkTree};

use super::*;

const LISTING: &str = "find . -name .git -prune -o -type f -exec cksum {} + | sort | od -c
     find . -name .git -prune -o '(' -type l -o -type f -perm -100 ')' -print | sort";

impl Project {
    async fn work_tree(&self) -> WorkTree {
        Store::temporary().unwrap().work_tree(&self.sandbox.dir()).await.unwrap()
    }

    /// Runs `script` as a step that lasts from one moment to another.
    async fn change(&self, files: &WorkTree, (id, ended): (u32, u32), script: &str) -> Change {
        let before = files.checkpoint().await.unwrap();
        self.sh(script);
        Change {
            id: id.into(),
            node: id.into(),
            path: script.into(),
            dir: files.root().into(),
            before,
            after: Some(files.checkpoint().await.unwrap()),
            ended: Some(ended.into()),
            is_shared: false,
            outsiders: Default::default(),
        }
    }
}

async fn net(files: &WorkTree, changes: &[Change]) -> String {
    let mut described = Vec::new();
    for difference in files.store().net_differences(changes).await.unwrap() {
        let lines = difference.lines.unwrap();
        described.push(format!("{} +{}-{}", difference.path.display(), lines.added, lines.removed));
    }
    described.join(", ")
}

#[tokio::test]
async fn git_applies_a_patch_of_binary_files_modes_links_and_odd_names_both_ways() {
    let project = Project::new().await;
    let files = project.work_tree().await;
    let before = project.sh(LISTING);
    let script = r#"printf '\0\1\377' >binary; chmod +x b.txt; ln -s b.txt link; : >empty
        rm a.txt; mkdir a.txt; printf 'x\r\ny' >a.txt/x; echo 1 >"$(printf 'é \n"\t*')"; echo 2 >./-:"#;
    let change = project.change(&files, (1, 2), script).await;
    let after = project.sh(LISTING);

    let differences = files.store().net_differences(&[change]).await.unwrap();
    let patch = files.store().patch(&differences).await.unwrap();
    std::fs::write(project.sandbox.dir().join("../patch"), patch).unwrap();
    project.sh("git apply -R ../patch");
    assert_eq!(project.sh(LISTING), before);
    project.sh("git apply ../patch");
    assert_eq!(project.sh(LISTING), after);

    let readable = files.store().readable_patch(&differences).await.unwrap();
    assert!(readable.contains("Binary files /dev/null and b/binary differ"), "{readable}");
}

#[tokio::test]
async fn the_net_change_leaves_out_what_came_and_went_and_what_others_did_in_between() {
    let project = Project::new().await;
    let files = project.work_tree().await;
    let first = project.change(&files, (1, 2), "echo 1 >a.txt; echo 1 >draft").await;
    project.sh("echo mine >>b.txt");
    let second = project.change(&files, (3, 4), "echo 2 >a.txt; rm draft").await;
    assert_eq!(net(&files, &[first, second]).await, "a.txt +1-1");
}

#[tokio::test]
async fn of_changes_that_overlap_the_last_to_end_has_the_newest_files() {
    let project = Project::new().await;
    let files = project.work_tree().await;
    let mut long = project.change(&files, (1, 4), "echo 1 >>a.txt").await;
    let short = project.change(&files, (2, 3), "echo 2 >>a.txt").await;
    project.sh("echo 3 >>a.txt");
    long.after = Some(files.checkpoint().await.unwrap());
    assert_eq!(net(&files, &[long, short]).await, "a.txt +3-0");
}

#[tokio::test]
async fn a_file_that_one_step_brings_into_view_and_the_next_edits_is_changed_and_not_added() {
    let project = Project::new().await;
    project.sh("echo key >my.env");
    let files = project.work_tree().await;
    let first = project.change(&files, (1, 2), "rm .gitignore").await;
    let second = project.change(&files, (3, 4), "echo more >>my.env").await;
    assert_eq!(net(&files, &[first, second]).await, ".gitignore +0-1, my.env +1-0");
}

#[tokio::test]
async fn a_patch_keeps_a_file_and_a_path_below_it_that_different_steps_deleted() {
    let project = Project::new().await;
    let files = project.work_tree().await;
    let first = project.change(&files, (1, 2), "rm a.txt").await;
    project.sh("mkdir a.txt; echo x >a.txt/x");
    let second = project.change(&files, (3, 4), "rm -r a.txt").await;
    let differences = files.store().net_differences(&[first, second]).await.unwrap();
    let patch = files.store().readable_patch(&differences).await.unwrap();
    assert_eq!(patch.matches("deleted file").count(), 2, "{patch}");
}
