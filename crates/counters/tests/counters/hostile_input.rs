//! Fuzzes each parser with mutations of good input. `PROPTEST_CASES` makes a run longer.

use crate::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use rocprof_counters::Definitions;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "(", ")", "[", "]", ",", ":", "=", "-", "/", "*", "0", "255", "4294967296", "1e999", ".", " ", "\n", "\"", "'",
    "<", ">", "</", "/>", "#", "#include ", "$", "&a ", "*a", "{", "é", "\u{feff}", "\0", "\\", "A", "pmc:",
    "reduce(", "select(", "accumulate(", "sum(", ",max)", "DIMENSION_XCC", "SQ_ACCUM_PREV", "TCC_HIT", ":device=",
];

fn mutations_of(text: String) -> impl Strategy<Value = String> {
    let edit =
        (any::<Index>(), 0..6usize, select(PIECES), prop_oneof![9 => 0..2usize, 1 => 2..200usize]);
    prop::collection::vec(edit, 0..4).prop_map(move |edits| {
        let mut characters: Vec<char> = text.chars().collect();
        for (at, cut, piece, times) in edits {
            let at = at.index(characters.len() + 1);
            characters.splice(at..characters.len().min(at + cut), piece.repeat(times).chars());
        }
        characters.into_iter().collect()
    })
}

/// Each outcome is a message, or groups that can be stored and computed.
fn check(plan: PassPlan) {
    assert!(plan.errors.iter().all(|error| !error.is_empty()));
    assert!(plan.errors.len() + plan.passes.len() > 0, "a counter vanished");
    for group in plan.passes.iter().flatten().flatten() {
        let stored = Group::from_lines(group.to_lines().iter().map(String::as_str)).unwrap();
        assert_eq!(totals(&stored, &raw(group, |_, _| 3), ByZero::Zero).len(), group.columns.len());
    }
}

fn in_file(name: &str, text: &str, then: impl FnOnce(&str)) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("hardware.xml"), "").unwrap();
    std::fs::write(directory.path().join(name), text).unwrap();
    then(directory.path().join(name).to_str().unwrap());
}

const EXPRESSION: &str = "100*reduce(select(TA_TA_BUSY,[DIMENSION_INSTANCE=[1,2:3]]),avr,[DIMENSION_INSTANCE])/(accumulate(SQ_WAVES,LOW_RES)-max(TCC_HIT,4)+TCC[3]:9)";

proptest! {
    #[test]
    fn no_yaml_breaks_it(text in mutations_of(yaml(&[("A", EXPRESSION), ("B", "A")]))) {
        in_file("defs.yaml", &text, |file| check(plan("B", &["gfx90a"], &[("ROCPROF_EXTRA_COUNTERS", file)])));
    }

    #[test]
    fn no_xml_breaks_it(text in mutations_of(files::METRICS.to_owned())) {
        in_file("metrics.xml", &text, |file| check(plan("Level Own", &["gfx90a"], &[("ROCP_METRICS", file)])));
    }

    #[test]
    fn no_expression_breaks_it(text in mutations_of(EXPRESSION.to_owned())) {
        check(plan_with("A", &[("A", &format!("{text:?}"))]));
    }

    #[test]
    fn no_config_file_breaks_it(text in mutations_of("$a = SQ:4 GPUBusy\nROCPROF_COUNTERS = pmc: $a pmc: TA_TA_BUSY[3]:device=0 # b".into())) {
        in_file("a.cfg", &text, |file| {
            if let Ok(Some(request)) = Request::read(&variables(&[("OMNITRACE_CONFIG_FILE", file)])) {
                check(plan(&Request::spell(&request.lists), &["gfx90a"], &[]));
            }
        });
    }

    #[test]
    fn no_stored_group_breaks_it(text in mutations_of(only_group(plan_with("A", &[("A", EXPRESSION)])).to_lines().join("\n"))) {
        if let Ok(mut group) = Group::from_lines(text.lines()) {
            let _ = group.add_metric("new=reduce(TA_TA_BUSY,min)", &Definitions::default());
            if let Ok(mut evaluator) = group.evaluator() {
                evaluator.evaluate(&[1; 100], None, ByZero::Empty);
                prop_assert_eq!(evaluator.totals().count(), group.columns.len());
            }
        }
    }
}

#[test]
fn metrics_that_double_or_nest_without_end_are_refused_on_a_small_stack() {
    let chain = |step: fn(usize) -> String| {
        let texts: Vec<_> = (0..60).map(|index| (format!("m{index}"), step(index + 1))).collect();
        let mut defined: Vec<_> = texts.iter().map(|(name, text)| (&**name, &**text)).collect();
        defined.push(("m60", "1"));
        plan_with("m0 m40", &defined).errors
    };
    let both = move || [chain(|next| format!("m{next}")), chain(|next| format!("m{next}+m{next}"))];
    // Unoptimized frames are several times those of the library.
    let [nested, doubled] =
        std::thread::Builder::new().stack_size(256 << 10).spawn(both).unwrap().join().unwrap();
    assert_eq!((nested.len(), doubled.len()), (1, 2));
    assert!(nested[0].ends_with(
        "7: m0: with all that it refers to, it has over 2048 terms or nests over 48 deep"
    ));
}
