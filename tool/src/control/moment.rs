//! Parses the time at which a capture is to start.

use chrono::{DateTime, Local, LocalResult, NaiveDateTime, NaiveTime};

const ADVICE: &str = "expected a time such as 14:05, 14:05:30, 2026-03-01T14:05:30Z or @1772370330";

/// Returns the nanoseconds of `CLOCK_REALTIME`. A time with no zone is local, and one with no date
/// is today's.
pub fn parse(text: &str) -> Result<u64, &'static str> {
    let text = text.trim();
    if let Ok(since_epoch) = rocprof_settings::time(text.trim_start_matches('@'))
        && text.ends_with(|last: char| last.is_ascii_digit())
    {
        return since_epoch.as_nanos().try_into().map_err(|_| ADVICE);
    }
    let with_t = text.replacen(' ', "T", 1);
    let today = |time: NaiveTime| Local::now().date_naive().and_time(time);
    let local = with_t.parse().or_else(|_| NaiveDateTime::parse_from_str(&with_t, "%FT%R"));
    let nanos =
        match local.or_else(|_| text.parse().map(today)).map(|it| it.and_local_timezone(Local)) {
            Ok(LocalResult::Single(moment)) => moment.timestamp_nanos_opt(),
            Ok(_) => return Err("the clocks change at that time; give it with its zone"),
            Err(_) => DateTime::parse_from_rfc3339(text).map_err(|_| ADVICE)?.timestamp_nanos_opt(),
        };
    nanos.and_then(|nanos| nanos.try_into().ok()).ok_or(ADVICE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_read_as_people_and_date_write_it() {
        let same =
            ["@1772370330", "1772370330", "2026-03-01T13:05:30Z", " 2026-03-01 14:05:30+01:00"];
        assert_eq!(same.map(parse), [Ok(1_772_370_330_000_000_000); 4]);
        assert_eq!(parse("14:05:30").unwrap() - parse("14:05").unwrap(), 30_000_000_000);
        assert_eq!(parse("2026-03-01 14:05"), parse("2026-03-01T14:05:00"));
        assert_eq!(["", "soon", "25:00", "10s", "-5"].map(parse), [Err(ADVICE); 5]);
    }
}
