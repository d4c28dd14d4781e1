//! A depth-first search in apt's order, which learns from its dead ends.
//!
//! Like apt, it takes every root and then walks their dependencies, choosing the first candidate
//! of each that is not yet met. Unlike apt, it is complete. When no candidate of a dependency can
//! be had, the packages to blame form a [`Lesson`]: a set that no solution contains. The search
//! goes back to the latest of them, and never assembles that set again. A lesson that blames no
//! package proves that there is no solution, and the lessons behind it say why.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;

use super::chosen::Chosen;
use super::graph::{Graph, Id, Need};

/// Why a candidate cannot be chosen.
#[derive(Clone, Copy)]
pub enum Obstacle {
    /// Another version of it is pinned.
    Pin,
    /// This chosen package is another version of it, or one conflicts with the other.
    Rival(Id),
    /// The candidate would complete the lesson with this number.
    Lesson(usize),
}

/// Packages that cannot all be chosen, because together they leave a dependency unmet.
pub struct Lesson {
    members: Vec<Id>,
    /// Whose dependency it is; `None` for a root.
    pub owner: Option<Id>,
    needs: Rc<[Need]>,
    need: usize,
    /// An obstacle for each of the dependency's candidates.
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
        chosen: Chosen,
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
    /// What ruled out each candidate before it. That still holds if this choice is undone.
    passed_over: Vec<Obstacle>,
}

struct Search<'s, 'a> {
    graph: &'s mut Graph<'a>,
    released: &'s Released,
    trail: Vec<Choice>,
    chosen: Chosen,
    /// The obstacles already known for the dependency that the search has just gone back to.
    resumed: Option<Vec<Obstacle>>,
    lessons: Vec<Lesson>,
    /// Each lesson's number, under one member that is not chosen. Only choosing that one could complete it.
    watchers: HashMap<Id, Vec<usize>>,
    barred: BTreeSet<Id>,
}

/// The pins that are mere preferences. The others are held firm.
pub enum Released {
    /// The pinned nodes.
    Only(HashSet<Id>),
    All,
}

pub fn search(graph: &mut Graph, released: &Released) -> Result<Outcome> {
    let request = Choice {
        id: None,
        needs: graph.roots(),
        cause: Cursor::default(),
        passed_over: Vec::new(),
    };
    let search = Search {
        graph,
        released,
        trail: vec![request],
        chosen: Chosen::default(),
        resumed: None,
        lessons: Vec::new(),
        watchers: HashMap::new(),
        barred: BTreeSet::new(),
    };
    search.run()
}

impl Search<'_, '_> {
    fn run(mut self) -> Result<Outcome> {
        let mut cursor = Cursor::default();
        while let Some(at) = self.next_need(cursor) {
            self.graph.check_limit()?;
            match self.meet(at)? {
                Some(next) => cursor = next,
                None => return Ok(Outcome::Impossible(Proof(self.lessons))),
            }
        }
        Ok(Outcome::Solved {
            chosen: self.chosen,
            barred: self.barred,
        })
    }

    /// The first dependency at or after the cursor; `None` when the walk is over.
    fn next_need(&self, mut at: Cursor) -> Option<Cursor> {
        while at.need >= self.trail[at.level].needs.len() {
            self.graph.spend(1);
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
        self.graph.spend(1);
        let mut obstacles = match self.resumed.take() {
            Some(obstacles) => obstacles,
            None if self.is_met(need, at.level == 0) => return Ok(Some(onward)),
            None => Vec::new(),
        };
        for &id in &need.candidates[obstacles.len()..] {
            if let Some(obstacle) = self.obstacle(id)? {
                obstacles.push(obstacle);
                continue;
            }
            let level = self.trail.len();
            self.chosen.push(self.graph, id);
            self.trail.push(Choice {
                id: Some(id),
                needs: self.graph.needs(id)?,
                cause: at,
                passed_over: obstacles,
            });
            let inward = Cursor { level, need: 0 };
            return Ok(Some(if at.level == 0 { onward } else { inward }));
        }
        Ok(self.learn(at, obstacles))
    }

    fn is_met(&self, need: &Need, is_root: bool) -> bool {
        if !is_root {
            let mut providers = self.chosen.meeting(self.graph, &need.dependency);
            return providers.next().is_some();
        }
        // A provider of its name is no candidate for a root that names a real package.
        self.graph.spend(need.candidates.len());
        need.candidates.iter().any(|id| self.chosen.contains(*id))
    }

    fn obstacle(&mut self, id: Id) -> Result<Option<Obstacle>> {
        self.graph.spend(1);
        if let (Some(pin), Released::Only(released)) = (self.graph[id].pin, self.released)
            && pin != id
            && !released.contains(&pin)
        {
            self.barred.insert(id);
            return Ok(Some(Obstacle::Pin));
        }
        self.graph.needs(id)?;
        let (graph, chosen) = (&*self.graph, &self.chosen);
        let rivals = (chosen.conflicting(graph, id)).chain(chosen.version_of(graph, id));
        // Blaming the earliest rival lets the search go furthest back.
        if let Some(rival) = rivals.min_by_key(|rival| chosen.level(*rival)) {
            return Ok(Some(Obstacle::Rival(rival)));
        }
        Ok(self.completed_lesson(id).map(Obstacle::Lesson))
    }

    /// A lesson whose other members are all chosen. Those that are not pass to another watcher.
    fn completed_lesson(&mut self, id: Id) -> Option<usize> {
        while let Some(&number) = self.watchers.get(&id)?.last() {
            let mut members = self.lessons[number].members.iter();
            let Some(&other) = members.find(|member| {
                self.graph.spend(1);
                **member != id && !self.chosen.contains(**member)
            }) else {
                return Some(number);
            };
            self.watchers.get_mut(&id)?.pop();
            self.watchers.entry(other).or_default().push(number);
        }
        None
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
                    let earlier = &self.lessons[number].members;
                    self.graph.spend(earlier.len());
                    members.extend(earlier.iter().filter(|member| *member != id));
                }
            }
        }
        let latest = (members.iter().copied()).max_by_key(|member| self.chosen.level(*member));
        if let Some(member) = latest {
            self.watchers
                .entry(member)
                .or_default()
                .push(self.lessons.len());
        }
        self.lessons.push(Lesson {
            members: members.into_iter().collect(),
            owner,
            needs,
            need: at.need,
            obstacles,
        });
        let mut undone = self.trail.split_off(self.chosen.level(latest?));
        for id in undone.iter().rev().filter_map(|choice| choice.id) {
            self.chosen.pop(self.graph, id);
        }
        let blamed = undone.swap_remove(0);
        self.resumed = Some(blamed.passed_over);
        Some(blamed.cause)
    }
}
