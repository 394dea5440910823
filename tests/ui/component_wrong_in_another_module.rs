mod review {
    #[smithers::component]
    pub fn Panel<T>(size: u32, seed: T) {}
}

use review::Panel;
use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        let verdict = <Panel size=3 seed=1 />;
        <review::Panel<u8> size=5 seed=2>"Review {verdict}."</review::Panel>
    }
}

fn main() {}
