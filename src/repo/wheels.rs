//! Repositories that hold wheels.

#[derive(serde::Deserialize)]
pub struct Request {}

pub fn answer(_request: Request) -> anyhow::Result<super::Reply> {
    todo!()
}
