use smithers::prelude::*;

#[component]
fn Deploy(host: String, port: u16) -> Workflow {
    workflow! { println!("{host}:{port}"); }
}

pub fn example() -> Workflow {
    workflow! {
        <Deploy />
    }
}

fn main() {}
