//! One verified download into a store.

use std::sync::{Arc, PoisonError};

use anyhow::Result;

use super::retry::Failure;
use super::store::Store;
use super::transfer::Transfer;
use super::url::redact;
use super::{Client, Download, Downloaded};
use crate::{limits, report};

impl Client {
    /// `None` if every mirror that is up says that the file does not exist.
    pub fn download(&self, download: &Download) -> Result<Option<Downloaded>> {
        self.fetch(download, &self.store, &mut |_| {})?
    }

    /// The inner error is the mirrors' fault, and the outer one this machine's.
    pub(super) fn fetch(
        &self,
        download: &Download,
        store: &Store,
        count: &mut dyn FnMut(u64),
    ) -> Result<Result<Option<Downloaded>>> {
        check_size(download)?;
        // Two arches may name one file; the second waits and then finds it.
        let turn = download.sha256.clone().map(|sha256| {
            let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(turns.entry(sha256).or_default())
        });
        let _turn = turn.as_ref().map(|turn| turn.lock());
        if let Some(sha256) = &download.sha256 {
            if let Some(found) = store.find(sha256)? {
                return Ok(Ok(Some(found)));
            }
            if !std::ptr::eq(store, &self.store)
                && let Some(cached) = self.store.find(sha256)?
            {
                return Ok(Ok(Some(cached)));
            }
        }
        let urls = self.routed(&download.urls, download.route)?;
        let mut transfer = Transfer::new(self, download, store, count);
        let mut is_local = false;
        let result = self.retrier.run(&urls, download.route, |url| {
            let result = transfer.attempt(url);
            is_local = matches!(result, Err(Failure::Local(_)));
            result
        });
        if is_local { result.map(Ok) } else { Ok(result) }
    }
}

/// Refuses a file that is declared to be over the limit, before a byte of it is asked for.
pub(super) fn check_size(download: &Download) -> Result<()> {
    let bound = limits::DOWNLOAD_SIZE.get()?;
    let Some(size) = download.size.filter(|size| *size > bound) else {
        return Ok(());
    };
    let url = redact(download.urls.first().map_or("", String::as_str));
    let context = format!(
        "cannot download {url}, which declares {}",
        report::size(size)
    );
    Err(limits::DOWNLOAD_SIZE.exceeded(bound).context(context))
}
