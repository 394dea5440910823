//! What a run's page is showing. All of it is in the address, so every view can be linked to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smithers_db::Seq;

/// The most children of one node that a page shows.
pub const MAX_CHILDREN: u32 = 2000;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tab {
    #[default]
    Steps,
    Timeline,
    State,
    Cost,
    Reports,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunQuery {
    pub id: String,
    #[serde(default)]
    pub tab: Tab,
    /// The chosen node, and the attempt at it.
    pub step: Option<Seq>,
    pub task: Option<Seq>,
    /// Where the tab's long list stands: a transcript's entry, a task, or a change of state.
    pub at: Option<i64>,
    /// Nodes that were opened by hand, as `id-children` with dots between.
    open: Option<String>,
}

impl RunQuery {
    pub fn of(run: &str) -> Self {
        Self { id: run.into(), ..Self::default() }
    }

    pub fn href(&self) -> String {
        format!("run?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }

    pub fn tab(&self, tab: Tab) -> String {
        Self { tab, ..Self::of(&self.id) }.href()
    }

    pub fn step(&self, step: Seq, task: Option<Seq>) -> String {
        Self { tab: Tab::Steps, step: Some(step), task, at: None, ..self.clone() }.href()
    }

    pub fn at(&self, at: Option<i64>) -> String {
        Self { at, ..self.clone() }.href()
    }

    pub fn opened(&self) -> BTreeMap<Seq, u32> {
        let pairs = self.open.iter().flat_map(|open| open.split('.'));
        let parse = |pair: &str| {
            let (node, children) = pair.split_once('-')?;
            Some((node.parse().ok()?, MAX_CHILDREN.min(children.parse().ok()?)))
        };
        pairs.filter_map(parse).collect()
    }

    pub fn opening(&self, node: Seq, children: u32) -> String {
        let mut opened = self.opened();
        opened.insert(node, children);
        let pairs: Vec<_> = opened.iter().map(|(node, most)| format!("{node}-{most}")).collect();
        Self { open: Some(pairs.join(".")), ..self.clone() }.href()
    }
}
