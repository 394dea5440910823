//! Giving Claude Code, in a worktree, the parts of its set-up that only the main checkout has.
//!
//! It finds the main checkout's local settings by itself, and nothing else there.

use std::fs;
use std::path::{Path, PathBuf};

use super::NAME;
use super::config::{Config, SHARED_FILE};
use crate::agent::{Checkout, Failure, files_below, read_text};
use crate::json::{items, text};

const INSTRUCTION_FILES: &[&str] = &["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
/// Read only where there is none of the `INSTRUCTION_FILES`.
const FALLBACK_FILE: &str = "AGENTS.md";
const RULES_FOLDER: &str = ".claude/rules";
const EXTENSION_FOLDERS: &[&str] =
    &[".claude/agents", ".claude/commands", ".claude/output-styles", ".claude/skills"];
/// The hooks that can stop something from happening.
const GUARDING_EVENTS: &[&str] = &["PreToolUse", "UserPromptSubmit"];

/// What a step takes from the main checkout.
#[derive(Default)]
pub(super) struct Inherited {
    /// The folder whose settings, hooks, skills and subagents replace the worktree's.
    pub config_root: Option<PathBuf>,
    pub instructions: Vec<String>,
    pub notices: Vec<String>,
}

impl Inherited {
    pub fn find(config: &Config, user_dir: Option<&Path>) -> Result<Self, Failure> {
        let checkout = &config.checkout;
        let mut inherited = Self::default();
        let Some(main_dir) = checkout.in_main(&checkout.dir) else { return Ok(inherited) };

        // Hooks then see the main checkout as the project, so this is done only where it is needed.
        let hooks_need_main = inherited.check_hooks(config)?;
        if hooks_need_main || has_other_settings(checkout, &main_dir) {
            inherited.config_root = Some(main_dir.clone());
        }

        // The CLI would match these patterns against paths that it is never shown.
        let has_exclusions = config.get("/claudeMdExcludes").is_some();
        let mut files = Vec::new();
        for file in missing_instructions(checkout, &main_dir, user_dir) {
            files.push((checkout.dir.clone(), file));
        }
        for folder in checkout.shared_folders_below() {
            for file in missing_instructions_below(checkout, &folder) {
                files.push((folder.clone(), file));
            }
        }
        for (folder, file) in files {
            if has_exclusions {
                inherited.notices.push(format!(
                    "{NAME} does not read `{}` in a worktree while `claudeMdExcludes` is set",
                    file.display()
                ));
                continue;
            }
            for text in inherited.read_with_imports(&file, &mut Vec::new(), &main_dir)? {
                inherited.instructions.push(checkout.introduce(&folder, &text));
            }
        }
        Ok(inherited)
    }

    /// Looks for files that hooks name and the worktree lacks, since a hook that cannot start blocks
    /// nothing. Says whether any is named through `CLAUDE_PROJECT_DIR`.
    fn check_hooks(&mut self, config: &Config) -> Result<bool, Failure> {
        let checkout = &config.checkout;
        let mut needs_main = false;
        for (event, command) in hook_commands(config) {
            let unquoted = command.replace(['"', '\'', '{', '}'], "");
            for word in unquoted.split(|c: char| c.is_whitespace() || ";&|()".contains(c)) {
                let in_project = word.strip_prefix("$CLAUDE_PROJECT_DIR/");
                let path = checkout.dir.join(in_project.unwrap_or(word));
                let Some(file) = checkout.only_in_main(&path).filter(|file| file.is_file()) else {
                    continue;
                };
                if in_project.is_some() {
                    needs_main = true;
                } else if GUARDING_EVENTS.contains(&event) {
                    return Err(checkout.missing_guard(NAME, &file));
                } else {
                    self.notices.push(format!(
                        "a {event} hook of {NAME} names `{word}`, which its worktree lacks; add \
                         it to the worktree's `copy`"
                    ));
                }
            }
        }
        Ok(needs_main)
    }

    /// The text of a file, and of those in the project that it imports with `@path`.
    fn read_with_imports(
        &mut self,
        file: &Path,
        seen: &mut Vec<PathBuf>,
        project: &Path,
    ) -> Result<Vec<String>, Failure> {
        let Some(contents) = read_text(file)? else { return Ok(Vec::new()) };
        seen.push(file.to_owned());
        let mut texts = vec![contents.clone()];
        let folder = file.parent().unwrap_or(project);
        for import in contents.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
            let target = folder.join(import).canonicalize().ok().filter(|path| path.is_file());
            match target {
                Some(target) if seen.contains(&target) => {}
                Some(target) if target.starts_with(project) => {
                    texts.extend(self.read_with_imports(&target, seen, project)?);
                }
                None if !import.starts_with("~/") => {}
                _ => self.notices.push(format!(
                    "{NAME} does not follow `@{import}` in `{}` from a worktree",
                    file.display()
                )),
            }
        }
        Ok(texts)
    }
}

/// Each hook's event and command.
fn hook_commands(config: &Config) -> Vec<(&str, &str)> {
    let mut commands = Vec::new();
    for (event, hook) in config.hooks() {
        for part in items(&hook["args"]).iter().chain([&hook["command"]]) {
            commands.push((event, text(part)));
        }
    }
    commands
}

fn has_other_settings(checkout: &Checkout, main_dir: &Path) -> bool {
    if let Ok(settings) = fs::read(main_dir.join(SHARED_FILE))
        && fs::read(checkout.dir.join(SHARED_FILE)).ok() != Some(settings)
    {
        return true;
    }
    EXTENSION_FOLDERS.iter().any(|folder| {
        checkout.files_only_in_main(&checkout.dir.join(folder)).iter().any(|file| {
            // A skill may be a link to a folder.
            is_markdown(file) || file.is_dir()
        })
    })
}

/// The files of instructions that the CLI would read in `main_dir`, and does not in the worktree.
fn missing_instructions(
    checkout: &Checkout,
    main_dir: &Path,
    user_dir: Option<&Path>,
) -> Vec<PathBuf> {
    let mut folders: Vec<&Path> = main_dir.ancestors().collect();
    folders.reverse();
    let mut files = Vec::new();
    for folder in &folders {
        files.extend(INSTRUCTION_FILES.iter().map(|name| folder.join(name)));
    }
    let is_the_users = |file: &Path| user_dir.is_some_and(|dir| file.starts_with(dir));
    files.retain(|file| file.is_file() && !is_the_users(file));
    if files.is_empty() {
        files.extend(folders.iter().map(|folder| folder.join(FALLBACK_FILE)));
    }
    for folder in &folders {
        files.extend(files_below(&folder.join(RULES_FOLDER)));
    }

    // The CLI reads the folders that are above the worktree too.
    let shared = folders.iter().take_while(|folder| checkout.dir.starts_with(folder)).count();
    files.retain(|file| {
        let is_missing = match checkout.in_worktree(file) {
            Some(own) => !own.exists(),
            None => true,
        };
        let is_unshared = folders.get(shared).is_some_and(|first| file.starts_with(first));
        is_missing && is_unshared && is_markdown(file) && file.is_file() && !is_the_users(file)
    });
    files
}

/// The same for a folder below the step's own, whose files the CLI reads once it works there.
fn missing_instructions_below(checkout: &Checkout, folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(INSTRUCTION_FILES.iter().map(|name| folder.join(name)));
    if !paths.iter().any(|path| path.exists() || checkout.only_in_main(path).is_some()) {
        paths.push(folder.join(FALLBACK_FILE));
    }
    let mut files = Vec::from_iter(paths.iter().filter_map(|path| checkout.only_in_main(path)));
    files.extend(checkout.files_only_in_main(&folder.join(RULES_FOLDER)));
    files.retain(|file| is_markdown(file) && file.is_file());
    files
}

fn is_markdown(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "md")
}
