//! Images for a model. One that a provider refuses would fail every later request of the session, so
//! the limits are those of the strictest provider.

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;

use crate::protocol::Image;

/// 5 MB once it is in base64.
pub const MAX_IMAGE_BYTES: usize = 3_750_000;
const MAX_SIDE: u32 = 8000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImageError {
    #[error("it is not a PNG, JPEG, GIF or WebP image. Convert it to one")]
    UnknownFormat,
    #[error("the image is damaged or incomplete. Save it again")]
    Damaged,
    #[error("the image is over 3.75 MB or 8,000 pixels a side. Scale it down")]
    TooLarge,
}

/// The format is told from the content, never from a name.
pub fn image(bytes: &[u8]) -> Result<Image, ImageError> {
    let format = Format::of(bytes).ok_or(ImageError::UnknownFormat)?;
    if bytes.len() > MAX_IMAGE_BYTES {
        return Err(ImageError::TooLarge);
    }
    match format.dimensions(bytes).filter(|_| format.is_complete(bytes)) {
        None | Some((0, _) | (_, 0)) => Err(ImageError::Damaged),
        Some((width, height)) if width.max(height) > MAX_SIDE => Err(ImageError::TooLarge),
        Some(_) => Ok(Image {
            media_type: format!("image/{}", format.name().to_lowercase()),
            data: BASE64_STANDARD.encode(bytes),
        }),
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    Png,
    Jpeg,
    Gif,
    WebP,
}

fn big_endian(bytes: &[u8], at: usize, length: usize) -> Option<u32> {
    Some(bytes.get(at..at + length)?.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte)))
}

fn little_endian(bytes: &[u8], at: usize, length: usize) -> Option<u32> {
    Some(bytes.get(at..at + length)?.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte)))
}

impl Format {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x89, b'P', b'N', b'G', ..] => Some(Self::Png),
            [0xFF, 0xD8, 0xFF, ..] => Some(Self::Jpeg),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(Self::Gif),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::WebP),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Png => "PNG",
            Self::Jpeg => "JPEG",
            Self::Gif => "GIF",
            Self::WebP => "WebP",
        }
    }

    /// Width and height in pixels.
    pub fn dimensions(self, bytes: &[u8]) -> Option<(u32, u32)> {
        let little = |at, length| little_endian(bytes, at, length);
        match self {
            Self::Png => big_endian(bytes, 16, 4).zip(big_endian(bytes, 20, 4)),
            Self::Gif => little(6, 2).zip(little(8, 2)),
            Self::Jpeg => jpeg_dimensions(bytes),
            Self::WebP => match bytes.get(12..16)? {
                b"VP8 " => Some((little(26, 2)? & 0x3FFF, little(28, 2)? & 0x3FFF)),
                b"VP8L" => little(21, 4).map(|b| ((b & 0x3FFF) + 1, (b >> 14 & 0x3FFF) + 1)),
                b"VP8X" => Some((little(24, 3)? + 1, little(27, 3)? + 1)),
                _ => None,
            },
        }
    }

    fn is_complete(self, bytes: &[u8]) -> bool {
        match self {
            Self::Png => memmem::rfind(bytes, b"IEND").is_some(),
            Self::Jpeg => memmem::rfind(bytes, b"\xFF\xD9") > memmem::rfind(bytes, b"\xFF\xDA"),
            Self::Gif => memmem::rfind(bytes, b"\0;").is_some(),
            Self::WebP => little_endian(bytes, 4, 4).is_some_and(|n| n as usize <= bytes.len() - 8),
        }
    }
}

/// Steps from segment to segment, up to a start of frame.
fn jpeg_dimensions(bytes: &[u8]) -> Option<(u32, u32)> {
    let mut at = 2;
    loop {
        match *bytes.get(at..at + 2)? {
            [0xFF, 0xFF] => at += 1,
            [0xFF, 0xC0..=0xC3 | 0xC5..=0xC7 | 0xC9..=0xCB | 0xCD..=0xCF] => {
                return big_endian(bytes, at + 7, 2).zip(big_endian(bytes, at + 5, 2));
            }
            [0xFF, _] => at += 2 + big_endian(bytes, at + 2, 2)? as usize,
            _ => return None,
        }
    }
}
