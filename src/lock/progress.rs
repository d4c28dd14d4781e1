//! A progress bar for a batch of downloads. It draws only on a terminal.

use crate::net::{Download, Progress};

pub struct Bar(indicatif::ProgressBar);

impl Bar {
    pub fn new(downloads: &[Download]) -> Self {
        use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

        let total = downloads
            .iter()
            .try_fold(0u64, |sum, d| sum.checked_add(d.size?));
        let (bar, template) = match total {
            Some(total) => (
                ProgressBar::new(total),
                "{msg} [{bar:30}] {bytes} of {total_bytes}",
            ),
            None => (ProgressBar::no_length(), "{msg} {bytes}"),
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = bar.with_style(style.progress_chars("=> "));
        let progress = Self(bar.with_finish(ProgressFinish::AndClear));
        progress.files(0, downloads.len());
        progress
    }
}

impl Progress for Bar {
    fn files(&self, done: usize, all: usize) {
        self.0
            .set_message(format!("Downloading: {done} of {all} files"));
    }

    fn bytes(&self, before: u64, now: u64) {
        self.0.inc(now.saturating_sub(before));
        self.0.dec(before.saturating_sub(now));
    }
}
