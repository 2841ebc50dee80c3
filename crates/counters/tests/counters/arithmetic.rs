use crate::*;
use proptest::prelude::*;
use rocprof_counters::{Definitions, Dimension, Gpu};

/// An MI210 has 8 engines, with 14 instances of TA in each.
fn sample(counter: &HardwareCounter, place: Coordinates) -> u64 {
    let [engine, instance] =
        [Dimension::ShaderEngine, Dimension::Instance].map(|d| place[d as usize]);
    u64::from(counter.event) * 1000 + u64::from(engine) * 20 + u64::from(instance)
}

fn value(expression: &str, by_zero: ByZero) -> Option<f64> {
    let group = only_group(plan_with("m", &[("m", expression)]));
    totals(&group, &raw(&group, sample), by_zero)[0]
}

#[test]
fn reductions_and_selections_follow_the_dimensions() {
    let busy = |engine: u32, instance: u32| f64::from(15_000 + engine * 20 + instance);
    let of_instance = |instance| (0..8).map(|engine| busy(engine, instance)).sum::<f64>();
    let all: f64 = (0..14).map(of_instance).sum();
    for (expression, expected) in [
        ("TA_TA_BUSY", all),
        ("TA_TA_BUSY[11]", of_instance(11)),
        ("TA[11]:15", of_instance(11)),
        ("reduce(TA_TA_BUSY,max)", busy(7, 13)),
        ("reduce(TA_TA_BUSY, min)", busy(0, 0)),
        ("reduce(TA_TA_BUSY,avr)", all / 112.0),
        ("reduce(reduce(TA_TA_BUSY,sum,[DIMENSION_SHADER_ENGINE]),max)", of_instance(13)),
        ("select(TA_TA_BUSY,[DIMENSION_INSTANCE=[3],DIMENSION_SHADER_ENGINE=[2]])", busy(2, 3)),
        (
            "select(TA_TA_BUSY,[DIMENSION_INSTANCE=[1,4:5]])",
            [1, 4, 5].map(of_instance).iter().sum(),
        ),
        ("max(TA_TA_BUSY,4)", of_instance(3)),
        ("avr(TA_TA_BUSY,16)", all / 14.0),
        ("1000-TA_TA_BUSY", 112_000.0 - all),
        ("simd_count/simd_per_cu+SE_NUM", 104.0 + 8.0),
        ("10-3-2", 5.0),
        ("2.5e1*-.5", -12.5),
    ] {
        assert_eq!(value(expression, ByZero::Empty), Some(expected), "{expression}");
    }
}

#[test]
fn a_quotient_by_zero_is_empty_for_us_and_zero_for_amds_formats() {
    let expression = "7+reduce(SQ_WAVES/(SQ_WAVES-SQ_WAVES),max)";
    assert_eq!(
        [ByZero::Empty, ByZero::Zero].map(|mode| value(expression, mode)),
        [None, Some(7.0)]
    );
}

#[test]
fn every_built_in_metric_fits_one_pass_and_has_a_value() {
    for architecture in Gpu::typical_architectures() {
        let definitions = Definitions::load(architecture, &variables(&[])).unwrap();
        assert!(definitions.iter().count() > 150, "{architecture}");
        for definition in definitions.iter().filter(|found| !found.name.starts_with("SQ_ACCUM")) {
            let group = only_group(plan(&definition.name, &[architecture], &[]));
            assert!(!definition.description.is_empty());
            assert!(
                totals(&group, &raw(&group, |_, _| 1), ByZero::Empty)[0].is_some(),
                "{definition:?}"
            );
        }
    }
}

#[test]
fn a_stored_group_computes_a_new_metric_from_its_raw_values() {
    let lines = only_group(plan("VALUInsts TA_TA_BUSY[2]", &["gfx90a"], &[])).to_lines();
    let mut group = Group::from_lines(lines.iter().map(String::as_str)).unwrap();
    let known = Definitions::load("gfx90a", &variables(&[])).unwrap();
    group.add_metric("wavefronts", &known).unwrap();
    group.add_metric("Twice = 2*VALUInsts*SQ_WAVES", &known).unwrap();
    let (waves, instructions) = (8.0 * 4000.0 + 560.0, 8.0 * 26_000.0 + 560.0);
    let found = totals(&group, &raw(&group, sample), ByZero::Empty);
    assert_eq!(found[2..], [Some(waves), Some(2.0 * (instructions / waves) * waves)]);
    assert_eq!(group.columns[2].name, "Wavefronts");

    let error = |metric| group.clone().add_metric(metric, &known).unwrap_err();
    assert_eq!(error("L2CacheHit"), "L2CacheHit: TCC_HIT was not counted");
    assert_eq!(error("TA_BUSY_max"), "TA_BUSY_max: TA_TA_BUSY[0] was not counted");
    assert!(Group::from_lines(lines[..lines.len() - 1].iter().map(String::as_str)).is_err());
}

#[test]
fn joined_passes_give_a_metric_that_neither_has_alone() {
    let plan = plan("pmc: TCC_HIT TA_TA_BUSY[0] pmc: TCC_MISS TA_TA_BUSY[1]", &["gfx90a"], &[]);
    let passes: Vec<&Group> = plan.passes.iter().flatten().flatten().collect();
    let mut joined = Group::join(passes.iter().copied());
    let known = Definitions::load("gfx90a", &variables(&[])).unwrap();
    joined.add_metric("L2CacheHit", &known).unwrap();
    joined.add_metric("both=sum(TA_TA_BUSY,2)", &known).unwrap();
    let values = [raw(passes[0], sample), raw(passes[1], sample)].concat();
    let [hits, misses] = [17.0, 19.0].map(|event| event * 32_000.0 + 496.0);
    let expected = [100.0 * hits / (hits + misses), 16.0 * 15_000.0 + 2.0 * 560.0 + 8.0];
    assert_eq!(totals(&joined, &values, ByZero::Empty)[4..], expected.map(Some));
}

/// A text with as few parentheses as it needs, its value, and how tightly it binds.
fn expressions() -> impl Strategy<Value = (String, f64, u8)> {
    let numbers = (0..50u8).prop_map(|number| (number.to_string(), f64::from(number), 2));
    let waves = Just(("reduce(SQ_WAVES,sum)".to_owned(), 32_560.0, 2));
    prop_oneof![numbers, waves].prop_recursive(6, 40, 2, |inner| {
        (inner.clone(), 0..4usize, inner, " ?").prop_map(|(left, operator, right, blank)| {
            let binding = operator as u8 / 2;
            let wrap = |text: String, loose: bool| if loose { format!("({text})") } else { text };
            let quotient = if right.1 == 0.0 { f64::NAN } else { left.1 / right.1 };
            let value = [left.1 + right.1, left.1 - right.1, left.1 * right.1, quotient][operator];
            let (left, right) = (wrap(left.0, left.2 < binding), wrap(right.0, right.2 <= binding));
            (
                format!("{left}{blank}{}{blank}{right}", ["+", "-", "*", "/"][operator]),
                value,
                binding,
            )
        })
    })
}

proptest! {
    #[test]
    fn any_expression_has_the_value_that_arithmetic_gives((text, expected, _) in expressions()) {
        prop_assert_eq!(value(&text, ByZero::Empty), expected.is_finite().then_some(expected));
    }
}
