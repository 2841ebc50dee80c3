//! Parses a counter as a user names it: `SQ_WAVES`, `TA_TA_BUSY[11]:device=0` or `SQ:4`.

use crate::expression::Reference;
use crate::{Error, InputLocation, excerpt};
use std::fmt::{self, Display};

const MAX_CHOICES: usize = 8192;

/// One counter or metric that the user asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub(crate) reference: Reference,
    /// The GPU to count it on, numbered from 0 among those that HSA shows the program. `None` means
    /// all.
    pub device: Option<usize>,
    /// Where the user wrote it.
    pub origin: InputLocation,
}

impl Choice {
    /// Parses one name.
    pub fn parse(word: &str, origin: &InputLocation) -> Result<Self, Error> {
        const DEVICE: &str = ":device=";
        let bad =
            |cause: &str| origin.error(format_args!("bad counter {:?}: {cause}", excerpt(word)));
        let (name, device) = match word.to_ascii_lowercase().find(DEVICE) {
            Some(at) => (&word[..at], Some(word[at + DEVICE.len()..].parse())),
            None => (word, None),
        };
        Ok(Self {
            reference: name.parse().map_err(|cause: Error| bad(&cause))?,
            device: device.transpose().map_err(|_| bad("a device is a number, from 0"))?,
            origin: origin.clone(),
        })
    }

    /// Returns the same counter, for one GPU only.
    pub fn on_device(&self, device: usize) -> Self {
        Self { device: Some(device), ..self.clone() }
    }

    /// Parses a list with blanks, commas or semicolons between its names, and perhaps quotes around
    /// them.
    pub fn parse_list(list: &str, origin: &InputLocation) -> Result<Vec<Self>, Error> {
        let list = list.replace(['"', '\''], " ");
        Self::check_count(rocprof_settings::items(&list).take(MAX_CHOICES + 1).count(), origin)?;
        rocprof_settings::items(&list).map(|word| Self::parse(word, origin)).collect()
    }

    /// Fails if that is more counters than one request may have.
    pub fn check_count(count: usize, origin: &InputLocation) -> Result<(), Error> {
        if count > MAX_CHOICES {
            Err(origin.error(format_args!("more than {MAX_CHOICES} counters")))
        } else {
            Ok(())
        }
    }

    /// Returns the name without the device.
    pub fn name(&self) -> String {
        self.reference.to_string()
    }
}

/// Writes the text that [`Choice::parse`] reads.
impl Display for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.reference)?;
        if let Some(device) = self.device {
            write!(formatter, ":device={device}")?;
        }
        Ok(())
    }
}

impl Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.name)?;
        if let Some(instance) = self.instance {
            write!(formatter, "[{instance}]")?;
        }
        if let Some(event) = self.event {
            write!(formatter, ":{event}")?;
        }
        Ok(())
    }
}
