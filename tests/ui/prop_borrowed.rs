use smithers::prelude::*;

#[derive(Clone)]
pub struct Unit {
    pub name: String,
}

#[component]
fn Build(unit: Unit) -> Workflow {
    workflow! { println!("{}", unit.name); }
}

pub fn example(units: Vec<Unit>) -> Workflow {
    workflow! {
        for unit in &units key unit.name {
            <Build unit={unit} />
        }
    }
}

fn main() {}
