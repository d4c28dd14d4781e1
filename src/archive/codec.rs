//! Decoders for compressed streams, and the words for their failures.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::Result;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{self, Stream};

use crate::limits::DECODER_MEMORY;
use crate::report::Problem;

pub(super) const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
pub(super) const INPUT_BUFFER: usize = 128 << 10;

/// Decompresses xz, gzip, zstd or bzip2, told apart by their first bytes; other data passes through.
pub fn decompress<'a>(mut input: impl Read + Send + 'a) -> Result<Box<dyn Read + Send + 'a>> {
    let mut head = Vec::new();
    input.by_ref().take(10).read_to_end(&mut head)?;
    let input = BufReader::with_capacity(INPUT_BUFFER, Cursor::new(head.clone()).chain(input));
    let memory = DECODER_MEMORY.get()?;
    let decoder: Box<dyn Read + Send> = match head[..] {
        _ if head.starts_with(XZ_MAGIC) => {
            let stream = Stream::new_stream_decoder(memory, stream::CONCATENATED)?;
            Box::new(XzDecoder::new_stream(input, stream))
        }
        [0x1f, 0x8b, ..] => Box::new(Gzip(Some(GzDecoder::new(input)))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(memory.max(1 << 10).ilog2().min(31))?;
            Box::new(decoder)
        }
        [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(input))
        }
        _ => return Ok(Box::new(input)),
    };
    Ok(Box::new(Explained { decoder, memory }))
}

/// Concatenated gzip members. Unlike flate2's own, it allows the zeros that tar pads a pipe with.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let more = skip_zeros(member.get_mut())?;
            let finished = self.0.take().filter(|_| more);
            self.0 = finished.map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Returns whether anything follows the zeros.
fn skip_zeros(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let rest = input.fill_buf()?;
        match rest.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok(!rest.is_empty()),
            zeros => input.consume(zeros),
        }
    }
}

/// Rewords a decoder's errors so that they say what to do.
struct Explained<R> {
    decoder: R,
    memory: u64,
}

impl<R: Read> Read for Explained<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            let xz = error.get_ref().and_then(|inner| inner.downcast_ref());
            if xz == Some(&stream::Error::MemLimit) || is_zstd_window_too_large(&error) {
                return io::Error::other(DECODER_MEMORY.problem(self.memory));
            }
            explain(error)
        })
    }
}

/// The zstd crate turns an error's code into its name, so the name is compared with libzstd's own.
fn is_zstd_window_too_large(error: &io::Error) -> bool {
    let code = zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge;
    error.to_string() == zstd::zstd_safe::get_error_name((code as usize).wrapping_neg())
}

/// Rewords an error about the data. One from the system or the network passes through.
pub(super) fn explain(error: io::Error) -> io::Error {
    use io::ErrorKind::{InvalidData, InvalidInput, Other, UnexpectedEof};
    match error.kind() {
        _ if error.raw_os_error().is_some() => error,
        UnexpectedEof => cut_short(),
        InvalidData | InvalidInput | Other => damaged(error),
        _ => error,
    }
}

pub(super) fn cut_short() -> io::Error {
    let error = Problem::new("it is truncated: the data ends too early", AGAIN);
    io::Error::new(io::ErrorKind::UnexpectedEof, error)
}

pub(super) fn damaged(cause: impl Display) -> io::Error {
    let error = Problem::new(format!("it is corrupt: {cause}"), AGAIN);
    io::Error::new(io::ErrorKind::InvalidData, error)
}

const AGAIN: &str = "download the file again";
