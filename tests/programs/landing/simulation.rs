//! Lands parallel tickets on real git, while their agents rewrite their branches, the user commits
//! and rewrites the target, and the program is killed.
//!
//! A seed fixes what each agent does and the order of the user's deeds. How those interleave is up
//! to the machine, and the outcome must not depend on it.
//!
//! `LANDING_SEEDS=first..last` picks the seeds, and `LANDINGS` how many tickets each has.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::time::{Duration, Instant};

use fastrand::Rng;
use smithers_testkit::{Repository, Sandbox};

use super::case;
use crate::program::start;

/// Every ticket that needs a helper has it. Git ignores the helpers' folder.
const CHECK: &str =
    r#"for file in needs-*; do test ! -e "$file" || test -e "lib/${file#needs-}" || exit 1; done"#;

/// What every script begins with. `ask` waits until the test has dealt with a request.
const PRELUDE: &str = r#"set -e; id=$1
ask() { : >"$SCRIPTS/asks/$1-$id"; while test -e "$SCRIPTS/asks/$1-$id"; do sleep 0.01; done; }
commit() { git add -A; git commit -q --allow-empty -m "Work on $id"; }
write() { echo "$1 of ticket $id" >ticket-$id; sed -i "s/^ticket $id:.*/ticket $id: $1/" shared; rm -f old-$id; }
"#;

/// An agent that was killed starts again from where it began.
const AGENT: &str = r#"
if test -s "$SCRIPTS/start-$id"; then
    git rebase --quit 2>/dev/null || :; git checkout -qf -B t$id $(cat "$SCRIPTS/start-$id"); git clean -fdq
else git rev-parse HEAD >"$SCRIPTS/start-$id"; fi
. "$SCRIPTS/moves-$id"
ask done"#;

const MOVES: &[&str] = &[
    "write draft",
    "write draft; commit",
    "git add -A; git commit -q --amend --allow-empty -m Amended",
    "git reset -q --soft main",
    "git reset -q --soft main; commit",
    "git reset -q main",
    "git reset -q --hard main",
    "git reset -q --hard HEAD~ || :",
    "git reset -q --soft HEAD~ || :",
    "commit; git rebase -q main || git rebase --abort || :",
    "commit; git merge -q --no-edit main || git reset -q --hard",
    "commit; git merge -q --squash main || git reset -q --hard",
    // All worktrees share one list of stashes, so this one stays out of it.
    "git add -A; stash=$(git stash create); git reset -q --hard main
     test -z \"$stash\" || git stash apply -q $stash || git reset -q --hard",
    "git checkout -q -B own-$id",
    "git checkout -q --detach",
];

/// Takes the target's side of each conflict, and does the ticket's work again.
const RESOLVE: &str = r#"echo $id >>"$SCRIPTS/conflicts"
for file in $(git diff --name-only --diff-filter=U); do git checkout -q main -- $file || git rm -qf $file; done
write done"#;

/// How many secrets the user may add, each with a file and a line of `shared`.
const SECRETS: usize = 30;

struct Simulation {
    sandbox: Sandbox,
    repo: Repository,
    random: Rng,
    /// For each ticket, whether the check needs a helper of its.
    has_helper: Vec<bool>,
    /// Whether each secret that the user has added is still there.
    secrets: Vec<bool>,
    user_files: usize,
    kills: usize,
    rewrites: usize,
}

impl Simulation {
    fn new(seed: u64, tickets: usize) -> Self {
        let sandbox = Sandbox::new();
        let mut random = Rng::with_seed(seed);
        let script = |name: &str, text: &str| {
            sandbox.write(&format!("scripts/{name}"), &format!("{PRELUDE}{text}\n"));
        };
        script("agent", AGENT);
        script("resolve", RESOLVE);
        script("mend", "git add -f lib/$id");
        script("during-check", r#"if rm "$SCRIPTS/busy-$id" 2>/dev/null; then ask user; fi"#);
        fs::create_dir(sandbox.path("scripts/asks")).unwrap();

        let has_helper: Vec<_> = (0..tickets).map(|_| random.u8(..5) == 0).collect();
        for (id, has_helper) in has_helper.iter().enumerate() {
            let mut moves = Vec::new();
            for _ in 0..random.u8(1..6) {
                moves.push(if random.bool() { "ask user" } else { "" });
                moves.push(MOVES[random.usize(..MOVES.len())]);
            }
            moves.push("write done; echo \"note of ticket $id.\" >note-$id.tmp");
            if *has_helper {
                moves.push("mkdir -p lib; echo helper $id >lib/$id; echo needs $id >needs-$id");
            }
            moves.push(if random.bool() { "commit" } else { "" });
            moves.push(if random.bool() { "ask user" } else { "" });
            sandbox.write(&format!("scripts/moves-{id}"), &moves.join("\n"));
            if random.u8(..8) == 0 {
                sandbox.write(&format!("scripts/busy-{id}"), "");
            }
            sandbox.write(&format!("project/old-{id}"), &format!("obsolete {id}\n"));
        }
        sandbox.write("project/shared", &shared(tickets, "open", &[]));
        sandbox.write("project/check.sh", CHECK);
        let repo = Repository::new(&sandbox, "printf '%s\\n' lib/ '*.tmp' >.gitignore");
        let secrets = Vec::new();
        Self { sandbox, repo, random, has_helper, secrets, user_files: 0, kills: 0, rewrites: 0 }
    }

    /// Runs the program until it completes. It is often killed soon after an agent has finished.
    fn run(&mut self) {
        let log = self.sandbox.path("log");
        let tickets = self.has_helper.len().to_string();
        let mut command = case(&self.sandbox, &["tickets", "--tickets", &tickets]);
        command.stderr(File::options().create(true).append(true).open(&log).unwrap());
        loop {
            let mut running = start(&mut command);
            let mut kill_at = None;
            let mut last_request = Instant::now();
            while !running.has_ended() && kill_at.is_none_or(|time| Instant::now() < time) {
                for request in fs::read_dir(self.sandbox.path("scripts/asks")).unwrap() {
                    let request = request.unwrap();
                    if request.file_name().to_string_lossy().starts_with("user") {
                        self.act_as_user();
                    } else if kill_at.is_none() && self.random.u8(..3) == 0 {
                        let delay = Duration::from_millis(self.random.u64(..600));
                        kill_at = Some(Instant::now() + delay);
                    }
                    fs::remove_file(request.path()).unwrap();
                    last_request = Instant::now();
                }
                assert!(last_request.elapsed() < Duration::from_secs(300), "it hung");
                std::thread::sleep(Duration::from_millis(5));
            }
            match running.kill().code {
                Some(0) => return,
                Some(_) => panic!("{}", fs::read_to_string(&log).unwrap()),
                None => self.kills += 1,
            }
        }
    }

    fn act_as_user(&mut self) {
        // A person would not commit while a merge is half-way through their files.
        let folder = self.sandbox.path("project/.git/smithers/git");
        let turn = File::open(folder.join("writer.lock")).unwrap();
        turn.lock().unwrap();
        if !folder.join("change.json").exists() {
            let deed = self.choose_deed();
            self.repo.sh(&format!("set -e; {deed}"));
        }
        turn.unlock().unwrap();
    }

    fn choose_deed(&mut self) -> String {
        let present = self.secrets.iter().position(|is_there| *is_there);
        let commit = |message: String| format!("git add -A; git commit -qm '{message}'");
        match (self.random.u8(..6), present) {
            (0 | 1, Some(secret)) => {
                self.secrets[secret] = false;
                self.rewrites += 1;
                let find = format!("git rev-list --grep '^Add secret {secret}$' main");
                format!("added=$({find}); git rebase -q --onto $added~ $added")
            }
            (2, Some(secret)) => {
                self.secrets[secret] = false;
                let edit = format!("sed -i 's/^secret {secret}:.*/secret {secret}: none/' shared");
                format!("rm secret-{secret}; {edit}; {}", commit(format!("Remove {secret}")))
            }
            (0..=3, _) if self.secrets.len() < SECRETS => {
                let secret = self.secrets.len();
                self.secrets.push(true);
                let edit = format!("sed -i 's/^secret {secret}:.*/secret {secret}: told/' shared");
                let commit = commit(format!("Add secret {secret}"));
                format!("echo key {secret} >secret-{secret}; {edit}; {commit}")
            }
            (4, _) if !self.secrets.is_empty() => {
                self.rewrites += 1;
                format!(
                    "git commit -q --amend --no-edit --date '{} +0000'",
                    1_000_000_000 + self.rewrites
                )
            }
            _ => {
                self.user_files += 1;
                let number = self.user_files;
                format!("echo mine {number} >user-{number}; {}", commit(format!("Mine {number}")))
            }
        }
    }

    /// Each ticket moved the target once, by its own change alone, to a commit that passes in a clone.
    fn assert_landings(&self) {
        let reflog = self.repo.sh("git log --walk-reflogs --format='%H %gs' main");
        let entries: Vec<_> = reflog.lines().map(|line| line.split_once(' ').unwrap()).collect();
        self.repo.sh("git clone -q --shared . ../clone");
        let mut landed = Vec::new();
        for pair in entries.windows(2) {
            let ((new, message), (old, _)) = (pair[0], pair[1]);
            let Some(id) = message.strip_prefix("smithers: merge t") else { continue };
            let id: usize = id.parse().unwrap();
            let change = self.repo.sh(&format!(
                "set -e; cd ../clone; git checkout -qf {new}; sh check.sh; git diff --numstat --no-renames {old} {new}"
            ));
            let mut expected = format!("0\t1\told-{id}\n1\t1\tshared\n1\t0\tticket-{id}");
            if self.has_helper[id] {
                expected = format!("1\t0\tlib/{id}\n1\t0\tneeds-{id}\n{expected}");
            }
            let moves = self.sandbox.read(&format!("scripts/moves-{id}")).unwrap();
            assert_eq!(change, expected, "after these moves:\n{moves}");
            landed.push(id);
        }
        landed.sort_unstable();
        assert_eq!(landed, Vec::from_iter(0..self.has_helper.len()));
    }

    /// The target holds the user's changes and the tickets', and nothing else.
    fn assert_target(&self) {
        let mut expected = BTreeMap::from([
            (".gitignore".to_owned(), "lib/\n*.tmp\n".to_owned()),
            ("check.sh".to_owned(), CHECK.to_owned()),
            ("shared".to_owned(), shared(self.has_helper.len(), "done", &self.secrets)),
        ]);
        for (id, has_helper) in self.has_helper.iter().enumerate() {
            expected.insert(format!("ticket-{id}"), format!("done of ticket {id}\n"));
            if *has_helper {
                expected.insert(format!("lib/{id}"), format!("helper {id}\n"));
                expected.insert(format!("needs-{id}"), format!("needs {id}\n"));
            }
        }
        for (secret, _) in self.secrets.iter().enumerate().filter(|(_, is_there)| **is_there) {
            expected.insert(format!("secret-{secret}"), format!("key {secret}\n"));
        }
        for number in 1..=self.user_files {
            expected.insert(format!("user-{number}"), format!("mine {number}\n"));
        }
        assert_eq!(self.repo.sh("git status --porcelain"), "");
        let names = self.repo.sh("git ls-files");
        let read = |name: &str| self.sandbox.read(&format!("project/{name}")).unwrap();
        let found: BTreeMap<_, _> =
            names.lines().map(|name| (name.to_owned(), read(name))).collect();
        assert_eq!(found, expected);
    }

    /// All else that an agent wrote has landed, but git ignores its note.
    fn assert_notes_are_kept(&self) {
        let kept = self.repo.sh("find .. -name 'note-*.tmp' -exec cat {} +");
        for id in 0..self.has_helper.len() {
            assert!(kept.contains(&format!("note of ticket {id}.")), "the note of {id} is gone");
        }
    }
}

/// The file that everyone edits. Each has a line, far enough from the next not to conflict.
fn shared(tickets: usize, state: &str, secrets: &[bool]) -> String {
    let mut text = String::new();
    for id in 0..tickets {
        text += &format!("ticket {id}: {state}\nafter ticket {id}\n");
    }
    for secret in 0..SECRETS {
        let state = if secrets.get(secret) == Some(&true) { "told" } else { "none" };
        text += &format!("secret {secret}: {state}\nafter secret {secret}\n");
    }
    text
}

#[test]
fn only_checked_own_changes_land_whatever_agents_the_user_and_kills_do() {
    let seeds = std::env::var("LANDING_SEEDS").unwrap_or_else(|_| "0..1".to_owned());
    let (first, last) = seeds.split_once("..").expect("LANDING_SEEDS is first..last");
    let tickets = std::env::var("LANDINGS").map_or(8, |count| count.parse().unwrap());
    for seed in first.parse().unwrap()..last.parse().unwrap() {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed, tickets);
        simulation.run();
        simulation.assert_landings();
        simulation.assert_target();
        simulation.assert_notes_are_kept();
        let Simulation { kills, rewrites, sandbox, .. } = simulation;
        let conflicts = sandbox.read("scripts/conflicts").unwrap_or_default().lines().count();
        let log = sandbox.read("log").unwrap();
        let rebuilt = log.lines().filter(|line| line.contains("is made anew"));
        let rebuilt = BTreeSet::from_iter(rebuilt.map(|line| line.split('`').nth(1))).len();
        println!(
            "{tickets} landings, {kills} kills, {rewrites} rewrites of the target, {rebuilt} branches made anew, {conflicts} conflicts"
        );
    }
}
