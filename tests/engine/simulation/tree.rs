//! Random workflows, made of the real macro's output.

use smithers::prelude::*;

use super::conductor::Conductor;

const FORMS: u8 = 22;

/// One of the forms in [`Part`], with the subtrees and the numbers that it may use.
#[derive(Debug)]
pub struct Tree {
    /// `None` for a step.
    form: Option<u8>,
    dice: [u32; 4],
    parts: Vec<Tree>,
}

impl Tree {
    pub fn random(random: &mut fastrand::Rng, depth: u32) -> Self {
        let form = (random.u32(0..3) < depth).then(|| random.u8(0..FORMS));
        let parts = (0..form.map_or(0, |_| 2)).map(|_| Self::random(random, depth - 1)).collect();
        Self { form, dice: std::array::from_fn(|_| random.u32(0..12)), parts }
    }
}

#[derive(Clone, Copy)]
struct World<'c> {
    conductor: &'c Conductor,
    cells: [Signal<u32>; 2],
    sum: Memo<u32>,
    writes: Signal<usize>,
    trace: Store<Vec<String>>,
}

impl World<'_> {
    /// A cell, or the memo of both.
    fn look(self, die: u32) -> u32 {
        self.cells.get(die as usize % 3).map_or_else(|| self.sum.get(), Signal::get)
    }

    fn holds(self, die: u32) -> bool {
        (self.look(die) + die / 3).is_multiple_of(2)
    }

    fn found(self, die: u32) -> Option<u32> {
        self.holds(die).then(|| self.look(die + 1))
    }

    /// Keys that come and go.
    fn keys(self, die: u32) -> Vec<u32> {
        (0..3).filter(|key| !(self.look(die) + key).is_multiple_of(3)).collect()
    }

    fn write(self, entry: String, die: u32) {
        self.cells[die as usize % 2].update(|cell| *cell = (*cell + 1 + die / 6) % 4);
        self.writes.update(|writes| *writes += 1);
        self.trace.push(entry);
    }
}

#[component]
pub fn Program(tree: &Tree, conductor: &Conductor) -> Workflow {
    let cells = [create_persisted("a", 0), create_signal(0)];
    let sum = create_memo(move || cells[0].get() + cells[1].get());
    let (writes, echo) = (create_persisted("writes", 0), create_persisted("echo", 0));
    create_effect(move || echo.set(writes.get()));
    let world =
        World { conductor, cells, sum, writes, trace: create_persisted_store("trace", Vec::new()) };
    workflow! { <Part tree={tree} world={world} at="" /> }
}

/// A step that reads nothing and writes nothing.
#[component]
fn Plain(world: World<'_>, at: String) -> Workflow<usize> {
    workflow! {
        <Task run={async || {
            world.conductor.gate(format!("plain {at}")).await;
            Ok(at.len())
        }} />
    }
}

/// A step that reads when it mounts, and writes in its callback. Either half may be flaky.
#[component]
fn Writer(world: World<'_>, at: String, die: u32) -> Workflow<u32> {
    let (conductor, seen) = (world.conductor, world.look(die));
    let at = format!("{at} saw {seen}");
    workflow! {
        <Task
            run={async || {
                conductor.gate(format!("writer {at}")).await;
                if die == 11 { conductor.fail_the_first_time(&at)?; }
                Ok(seen)
            }}
            on_finished={async |result| {
                world.write(at.clone(), die + result);
                if die.is_multiple_of(3) { conductor.gate(format!("callback {at}")).await; }
                world.write(format!("{at}, then {}", world.sum), die + 1);
                if die == 10 { conductor.fail_the_first_time(&at)?; }
                Ok(())
            }}
        />
    }
}

/// Keeps its state in signals with no name, which its body, its effect and its steps all write.
#[component]
fn Counted(tree: &Tree, world: World<'_>, at: String, die: u32) -> Workflow {
    let count = create_signal(die);
    let phase = create_signal("first");
    let seen = create_store(Vec::new());
    count.update(|count| *count += world.look(die));
    on_mount(move || seen.push(count.get()));
    create_effect(move || seen.push(count.get() + 100));
    let at = format!("{at} from {count} {seen:?}");
    workflow! {
        <Ralph>
            if phase.get() == "first" {
                <Part tree={tree} world={world} at={format!("{at} {count}")} />
                batch(|| { count.update(|count| *count += 1); phase.set("second"); });
            }
            if phase.get() == "second" {
                <Plain world={world} at={format!("{at} p{count} {seen:?}")} />
                seen.at(0).set(7);
                phase.set("done");
            }
        </Ralph>
        <Plain world={world} at={format!("{at} q{phase} {seen:?}")} />
    }
}

#[component]
fn Part(tree: &Tree, world: World<'_>, at: String) -> Workflow {
    let [d0, d1, d2, d3] = tree.dice;
    let (Some(form), [left, right]) = (tree.form, &tree.parts[..]) else {
        return workflow! { <Writer world={world} at={at} die={d0} /> };
    };
    let ralph = use_ralph();
    // A prop that reads state shows whether it is read in the past on resume.
    let at = move |part: &str| format!("{at}/{form}#{}{part}={}", ralph.iteration(), world.sum);
    let (limit, rounds) = (1 + d3 as usize % 3, 1 + d3 % 3);
    match form {
        0 => workflow! {
            <Part tree={left} world={world} at={at("l")} />
            world.write(at("s"), d0);
            <Phase name="phase"><Part tree={right} world={world} at={at("r")} /></Phase>
        },
        1 => workflow! {
            let first = <Writer world={world} at={at("w")} die={d0} />;
            let then = world.look(d1);
            <Part tree={left} world={world} at={at(&format!("l{first}{then}"))} />
            <Plain world={world} at={at(&format!("p{first}{then}"))} />
        },
        2 => workflow! {
            <Parallel max_concurrency={limit} keep_going={d2 < 4}>
                if world.holds(d0) { <Writer world={world} at={at("w")} die={d1} /> }
                <Part name="left" tree={left} world={world} at={at("l")} />
                <><Plain world={world} at={at("p")} /> <Part name="right" tree={right} world={world} at={at("r")} /></>
            </Parallel>
        },
        3 => workflow! {
            if world.holds(d0) { <Part tree={left} world={world} at={at("l")} /> }
            if let Some(x) = world.found(d1) {
                <Part tree={right} world={world} at={at("r")} />
                <Plain world={world} at={at(&format!("p{x}"))} />
            }
            <Writer world={world} at={at("w")} die={d2} />
            <Writer world={world} at={at("v")} die={d3} />
        },
        4 => workflow! {
            <Sequence>
                if world.holds(d0) { <Writer world={world} at={at("w")} die={d1} /> }
                for key in world.keys(d2) { <Part tree={left} world={world} at={at(&format!("l{key}"))} /> }
                match world.look(d3) {
                    0 => {}
                    1 => <Part tree={right} world={world} at={at("r")} />,
                    other => <Writer world={world} at={at(&format!("v{other}"))} die={d0} />,
                }
            </Sequence>
        },
        5 => workflow! {
            let results = <Parallel max_concurrency={limit} keep_going={d2 < 4}>
                for (key, seen) in world.keys(d0).into_iter().map(|key| (key, world.look(d1))) key key {
                    <Part tree={left} world={world} at={at(&format!("l{key}"))} />
                    <Writer world={world} at={at(&format!("w{key}{seen}"))} die={d1 + key} />
                }
            </Parallel>;
            <Plain world={world} at={at(&format!("p{results:?}"))} />
        },
        6 => workflow! {
            <Parallel max_concurrency={limit}>
                for key in 0..3 {
                    if world.holds(d0 + key) { <Writer world={world} at={at(&format!("w{key}"))} die={d1} /> }
                    if let Some(x) = world.found(d2 + key) { <Plain world={world} at={at(&format!("p{key}{x}"))} /> }
                }
                <Part tree={left} world={world} at={at("l")} />
            </Parallel>
        },
        7 => workflow! {
            <Ralph max_iterations={rounds} allow_limit={d2 < 10} on_iteration={|i| world.write(at(&format!("i{i}")), d2)}>
                if world.holds(d0) { <Part tree={left} world={world} at={at("l")} /> }
                if let Some(x) = world.found(d1) { <Writer world={world} at={at(&format!("w{x}"))} die={d3} /> }
            </Ralph>
        },
        8 => workflow! {
            <Ralph max_iterations={rounds} allow_limit on_complete={|| world.write(at("c"), d2)}>
                if world.holds(d2) { <Writer world={world} at={at("v")} die={d3} /> }
                for key in world.keys(d0) {
                    if world.holds(d1) { <Writer world={world} at={at(&format!("w{key}"))} die={d2} /> }
                    if !world.holds(d3) { <Plain world={world} at={at(&format!("p{key}"))} /> }
                }
            </Ralph>
        },
        9 => workflow! {
            let found = <Ralph max_iterations={rounds} allow_limit until={|| world.look(d0) == 3}>
                <Part tree={left} world={world} at={at("l")} />
                if world.look(d1) == 1 { <Continue /> }
                <Parallel>
                    <Writer world={world} at={at("w")} die={d2} />
                    if let Some(x) = world.found(d2) { <Break value={x} /> }
                </Parallel>
            </Ralph>;
            <Plain world={world} at={at("p")} />
            <Plain world={world} at={at(&format!("q{found:?}"))} />
        },
        10 => {
            let round = create_persisted("round", 0);
            workflow! {
                if world.look(d0) < 9 {
                    <Ralph
                        max_iterations={rounds}
                        on_iteration={|i| round.set(i)}
                        on_max_iterations={|| world.write(at(&format!("m{round}")), d1)}
                    >
                        <Part tree={left} world={world} at={at("l")} />
                    </Ralph>
                }
            }
        }
        11 => workflow! {
            let tried = <Try>
                <Part tree={left} world={world} at={at("Try")} />
                if world.holds(d0) { <Fail reason="on purpose" /> }
                <Plain world={world} at={at("p")} />
            </Try>;
            <Part tree={right} world={world} at={at("r")} />
            <Plain world={world} at={at(&format!("q{:?}", tried.as_ref().map_err(Failure::message)))} />
        },
        12 => {
            let (local, mounts) = (create_persisted("local", d0), create_persisted("mounts", 0));
            local.update(|local| *local += world.look(d1));
            on_mount(move || mounts.update(|mounts| *mounts += 1));
            create_effect(move || {
                _ = (local.get(), untrack(|| mounts.update(|mounts| *mounts += 10)))
            });
            let at_mount = local.get();
            workflow! {
                <Part tree={left} world={world} at={at("l")} />
                local.update(|local| *local += 1);
                <Plain world={world} at={at(&format!("p{at_mount} {local} {mounts}"))} />
            }
        }
        13 => workflow! {
            let (unit, length, listed) = <Parallel>
                if world.holds(d0) { <Part tree={left} world={world} at={at("l")} /> }
                <Sequence><Plain world={world} at={at("p")} /></Sequence>
                for key in world.keys(d1) { if world.holds(d2 + key) { {key} } }
            </Parallel>;
            <Writer world={world} at={at("w")} die={d3} />
            <Plain world={world} at={at(&format!("q{unit:?}{length}{listed:?}"))} />
        },
        14 if d0 < 6 => workflow! {
            let answer = <Try><Human<serde_json::Value> timeout={Duration::ZERO}>"What now?"</Human></Try>;
            <Plain world={world} at={at(&format!("p{}", answer.is_ok()))} />
            <Part tree={left} world={world} at={at("l")} />
        },
        14 => workflow! {
            let decision = <Approval timeout={Duration::ZERO} allow_denial>"Go on?"</Approval>;
            <Plain world={world} at={at(&format!("p{decision}"))} />
            <Part tree={left} world={world} at={at("l")} />
        },
        15 => workflow! {
            <Using setup={|| {}} teardown={|| {}}>
                <Sleep duration={Duration::ZERO} />
                <Plain world={world} at={at("p")} />
                <Part tree={left} world={world} at={at("l")} />
            </Using>
        },
        16 => {
            let ready = create_persisted("ready", false);
            workflow! {
                <Parallel>
                    <><Wait until={ready} /> <Plain world={world} at={at("p")} /></>
                    <><Try><Part tree={left} world={world} at={at("Try")} /></Try> ready.set(true); <Plain world={world} at={at("q")} /></>
                </Parallel>
            }
        }
        17 => workflow! {
            <Parallel>
                <Part name="left" tree={left} world={world} at={at("l")} />
                <Part name="right" tree={right} world={world} at={at("r")} />
            </Parallel>
        },
        18 => workflow! {
            for key in world.keys(d0) { <Writer world={world} at={at(&format!("w{key}"))} die={d1} /> }
            if world.holds(d2) { <Part tree={left} world={world} at={at("l")} /> }
        },
        19 => workflow! { <Counted tree={left} world={world} at={at("c")} die={d0} /> },
        20 => {
            // A key that occurs twice, in a queue that drops what it has done.
            let queue = create_signal(vec![d0 % 2, 2, d0 % 2, d1 % 3]);
            workflow! {
                for key in queue.get() {
                    <Plain world={world} at={at(&format!("p{key} {queue:?}"))} />
                    queue.update(|queue| _ = queue.remove(0));
                }
                assert!(queue.is_empty());
                <Part tree={left} world={world} at={at("l")} />
            }
        }
        _ => workflow! {
            <Orchestration on_complete={|| world.write(at("c"), d0)}>
                <Part tree={left} world={world} at={at("l")} />
            </Orchestration>
            if world.look(d1) == 3 && d2 < 3 { <Stop /> }
        },
    }
}
