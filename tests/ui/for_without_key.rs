use smithers::prelude::*;

#[derive(Clone)]
struct Ticket {
    id: u32,
}

pub fn example() -> Workflow {
    let tickets = vec![Ticket { id: 1 }];
    workflow! {
        for ticket in tickets { println!("{}", ticket.id); }
    }
}

fn main() {}
