//! One counter as a user names it: `SQ_WAVES`, `TA_TA_BUSY[11]:device=0` or `SQ:4`.

use crate::expression::Reference;
use crate::{Error, InputLocation, excerpt};
use std::fmt::{self, Display};

const MAX_CHOICES: usize = 8192;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub(crate) reference: Reference,
    /// Among the GPUs that HSA shows the program, from 0. `None` is all.
    pub device: Option<usize>,
    pub origin: InputLocation,
}

impl Choice {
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

    pub fn on_device(&self, device: usize) -> Self {
        Self { device: Some(device), ..self.clone() }
    }

    /// Those of a list with blanks, commas or semicolons, and perhaps quotes.
    pub fn parse_list(list: &str, origin: &InputLocation) -> Result<Vec<Self>, Error> {
        let list = list.replace(['"', '\''], " ");
        Self::check_count(rocprof_settings::items(&list).take(MAX_CHOICES + 1).count(), origin)?;
        rocprof_settings::items(&list).map(|word| Self::parse(word, origin)).collect()
    }

    /// Fails if that is more counters than one request may have.
    pub fn check_count(count: usize, origin: &InputLocation) -> Result<(), Error> {
        match count > MAX_CHOICES {
            true => Err(origin.error(format_args!("more than {MAX_CHOICES} counters"))),
            false => Ok(()),
        }
    }

    /// Returns the name without the device.
    pub fn name(&self) -> String {
        self.reference.to_string()
    }
}

/// As [`Choice::parse`] reads it.
impl Display for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.reference)?;
        self.device.iter().try_for_each(|device| write!(formatter, ":device={device}"))
    }
}

impl Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.name)?;
        self.instance.iter().try_for_each(|instance| write!(formatter, "[{instance}]"))?;
        self.event.iter().try_for_each(|event| write!(formatter, ":{event}"))
    }
}
