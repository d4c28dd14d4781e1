//! A depth-first search in apt's order, which learns from its dead ends.
//!
//! Like apt, it takes every root and then walks their dependencies, choosing the first candidate
//! of each that is not yet met. Unlike apt, it is complete. When no candidate of a dependency can
//! be had, the packages to blame form a [`Lesson`]: a set that no solution contains. The search
//! goes back to the latest of them, and never assembles that set again. A lesson that blames no
//! package proves that there is no solution, and the lessons behind it say why.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::graph::{Graph, Id, Need};
use crate::limits::SOLVER_STEPS;

/// Why a candidate cannot be chosen.
#[derive(Clone, Copy)]
pub enum Obstacle {
    /// Another version of it is pinned.
    Pin,
    /// This chosen package is another version of it, or one conflicts with the other.
    Rival(Id),
    /// It would complete the lesson with this number.
    Lesson(usize),
}

/// Packages that cannot all be chosen, because together they leave a dependency unmet.
pub struct Lesson {
    members: Vec<Id>,
    /// Whose dependency it is; `None` for a root.
    pub owner: Option<Id>,
    needs: Rc<[Need]>,
    need: usize,
    /// One for each of the dependency's candidates.
    pub obstacles: Vec<Obstacle>,
}

impl Lesson {
    pub fn need(&self) -> &Need {
        &self.needs[self.need]
    }
}

/// Lessons that rest only on earlier ones. The last has no members.
pub struct Proof(pub Vec<Lesson>);

impl Proof {
    /// The candidates that the proof rules out only because another version is pinned.
    pub fn pins(&self) -> BTreeSet<Id> {
        let mut used = BTreeSet::from([self.0.len() - 1]);
        let mut pins = BTreeSet::new();
        while let Some(lesson) = used.pop_last().map(|number| &self.0[number]) {
            for (id, obstacle) in lesson.need().candidates.iter().zip(&lesson.obstacles) {
                match obstacle {
                    Obstacle::Pin => pins.extend([id]),
                    Obstacle::Lesson(earlier) => used.extend([earlier]),
                    Obstacle::Rival(_) => {}
                }
            }
        }
        pins
    }
}

pub enum Outcome {
    Solved {
        chosen: BTreeSet<Id>,
        /// The candidates that were passed over because another version is pinned.
        barred: BTreeSet<Id>,
    },
    Impossible(Proof),
}

/// One dependency of one entry of the trail.
#[derive(Clone, Copy, Default)]
struct Cursor {
    level: usize,
    need: usize,
}

/// A chosen package. The first entry of the trail stands for the request, and has none.
struct Choice {
    id: Option<Id>,
    needs: Rc<[Need]>,
    /// The dependency that it was chosen for.
    cause: Cursor,
}

struct Search<'s, 'a> {
    graph: &'s mut Graph<'a>,
    held: &'s BTreeSet<&'a str>,
    trail: Vec<Choice>,
    /// Each chosen package's place in the trail.
    levels: HashMap<Id, usize>,
    lessons: Vec<Lesson>,
    /// The numbers of the lessons that a package is a member of.
    lessons_of: HashMap<Id, Vec<usize>>,
    barred: BTreeSet<Id>,
    steps: u64,
}

/// Searches without moving the pins of the packages named in `held`.
pub fn search<'a>(graph: &mut Graph<'a>, held: &BTreeSet<&'a str>) -> Result<Outcome> {
    let request = Choice {
        id: None,
        needs: graph.roots(),
        cause: Cursor::default(),
    };
    let search = Search {
        graph,
        held,
        trail: vec![request],
        levels: HashMap::new(),
        lessons: Vec::new(),
        lessons_of: HashMap::new(),
        barred: BTreeSet::new(),
        steps: 0,
    };
    search.run()
}

impl Search<'_, '_> {
    fn run(mut self) -> Result<Outcome> {
        let max_steps = SOLVER_STEPS.get()?;
        let mut cursor = Cursor::default();
        while let Some(at) = self.next_need(cursor) {
            if self.steps > max_steps {
                let context = "the search for a consistent set of packages is too long";
                return Err(SOLVER_STEPS.exceeded(max_steps)).context(context);
            }
            match self.meet(at)? {
                Some(next) => cursor = next,
                None => return Ok(Outcome::Impossible(Proof(self.lessons))),
            }
        }
        Ok(Outcome::Solved {
            chosen: self.levels.into_keys().collect(),
            barred: self.barred,
        })
    }

    /// The first dependency at or after the cursor; `None` when the walk is over.
    fn next_need(&self, mut at: Cursor) -> Option<Cursor> {
        while at.need >= self.trail[at.level].needs.len() {
            at = match self.trail[at.level].cause {
                // The roots are side by side at the start of the trail.
                Cursor { level: 0, .. } => {
                    let level = at.level + 1;
                    self.trail.get(level).filter(|c| c.cause.level == 0)?;
                    Cursor { level, need: 0 }
                }
                cause => cause,
            };
        }
        Some(at)
    }

    /// Deals with one dependency and says where to go on; `None` if there is no solution.
    fn meet(&mut self, at: Cursor) -> Result<Option<Cursor>> {
        let needs = self.trail[at.level].needs.clone();
        let need = &needs[at.need];
        let onward = Cursor {
            need: at.need + 1,
            ..at
        };
        self.steps += 1 + need.candidates.len() as u64;
        if (need.candidates.iter()).any(|id| self.levels.contains_key(id)) {
            return Ok(Some(onward));
        }
        let mut obstacles = Vec::new();
        for &id in &need.candidates {
            if let Some(obstacle) = self.obstacle(id)? {
                obstacles.push(obstacle);
                continue;
            }
            let level = self.trail.len();
            self.levels.insert(id, level);
            self.trail.push(Choice {
                id: Some(id),
                needs: self.graph.needs(id)?,
                cause: at,
            });
            let inward = Cursor { level, need: 0 };
            return Ok(Some(if at.level == 0 { onward } else { inward }));
        }
        Ok(self.learn(at, obstacles))
    }

    fn obstacle(&mut self, id: Id) -> Result<Option<Obstacle>> {
        let node = &self.graph[id];
        if !node.pinned && self.held.contains(node.name.as_str()) {
            self.barred.insert(id);
            return Ok(Some(Obstacle::Pin));
        }
        self.graph.needs(id)?;
        let is_chosen = |other: Id| self.levels.contains_key(&other);
        // Blaming the earliest rival lets the search go furthest back.
        let rivals = self.graph.rivals(id, is_chosen);
        if let Some(rival) = rivals.min_by_key(|rival| self.levels[rival]) {
            return Ok(Some(Obstacle::Rival(rival)));
        }
        let mut numbers = self.lessons_of.get(&id).into_iter().flatten().rev();
        let completed = numbers.find(|number| {
            self.steps += 1;
            let members = &self.lessons[**number].members;
            members.iter().all(|m| *m == id || is_chosen(*m))
        });
        Ok(completed.copied().map(Obstacle::Lesson))
    }

    /// Records a dead end and undoes the latest choice to blame, with all that followed it.
    /// Returns the dependency that must choose again.
    fn learn(&mut self, at: Cursor, obstacles: Vec<Obstacle>) -> Option<Cursor> {
        let (owner, needs) = (self.trail[at.level].id, self.trail[at.level].needs.clone());
        let mut members = BTreeSet::from_iter(owner);
        for (id, obstacle) in needs[at.need].candidates.iter().zip(&obstacles) {
            match *obstacle {
                Obstacle::Pin => {}
                Obstacle::Rival(rival) => members.extend([rival]),
                Obstacle::Lesson(number) => {
                    members.extend(self.lessons[number].members.iter().filter(|m| *m != id));
                }
            }
        }
        for member in &members {
            let numbers = self.lessons_of.entry(*member).or_default();
            numbers.push(self.lessons.len());
        }
        let latest = members.iter().map(|member| self.levels[member]).max();
        self.lessons.push(Lesson {
            members: members.into_iter().collect(),
            owner,
            needs,
            need: at.need,
            obstacles,
        });
        let undone = self.trail.split_off(latest?);
        for id in undone.iter().filter_map(|choice| choice.id) {
            self.levels.remove(&id);
        }
        Some(undone[0].cause)
    }
}
