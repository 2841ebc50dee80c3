//! Lets the processes of a run share the descriptions of their operations. Ranks nearly always have
//! the same, and parsing and keeping them would otherwise be most of what a small rank costs.

use crate::Texts;
use crate::format::{BadHeader, Metadata, checksum};
use rocprof_record::{Schema, TextId};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, PoisonError};

/// Holds each different schema that the processes have.
#[derive(Default)]
pub(super) struct Schemas(Mutex<FxHashMap<Origin, Arc<Schema>>>);

/// Identifies a schema by what it is made from.
#[derive(PartialEq, Eq, Hash)]
struct Origin {
    /// The checksum of the header's compressed descriptions.
    packed: u64,
    /// The texts of the Operation definitions, in rising order.
    described: Vec<TextId>,
}

impl Schemas {
    fn find_or_make<E>(
        &self,
        origin: Origin,
        make: impl FnOnce() -> Result<Schema, E>,
    ) -> Result<Arc<Schema>, E> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known().get(&origin).cloned();
        let Some(schema) = found else {
            let schema = Arc::new(make()?);
            return Ok(known().entry(origin).or_insert(schema).clone());
        };
        Ok(schema)
    }

    /// Decodes all of a header. It also returns the checksum of the header's descriptions, if they
    /// are compressed.
    pub(super) fn decode(&self, header: &[u8]) -> Result<(Metadata, Option<u64>), BadHeader> {
        let metadata = Metadata::decode(header)?;
        let Some(bytes) = Metadata::packed_operations(header) else { return Ok((metadata, None)) };
        let packed = checksum(bytes);
        let origin = Origin { packed, described: Vec::new() };
        let operations = self.find_or_make(origin, || Metadata::unpack_operations(bytes))?;
        Ok((Metadata { operations, ..metadata }, Some(packed)))
    }

    /// Returns a header's schema with the operations that these texts describe. `packed` is what
    /// [`Schemas::decode`] has returned for that header.
    pub(super) fn complete(
        &self,
        (of_header, packed): (&Arc<Schema>, Option<u64>),
        mut described: Vec<TextId>,
        texts: &Texts,
    ) -> Arc<Schema> {
        described.retain(|&id| texts.get(id).is_some());
        described.sort_unstable_by_key(|id| id.0);
        described.dedup();
        let make = || {
            let mut schema = Schema::clone(of_header);
            described.iter().filter_map(|&id| texts.get(id)).for_each(|json| schema.add_json(json));
            schema
        };
        match packed {
            _ if described.is_empty() => of_header.clone(),
            None => Arc::new(make()),
            Some(packed) => {
                let origin = Origin { packed, described: described.clone() };
                let Ok(schema) =
                    self.find_or_make::<std::convert::Infallible>(origin, || Ok(make()));
                schema
            }
        }
    }
}
