use crate::*;
use proptest::prelude::*;
use std::collections::BTreeSet;

/// The names of each pass's columns on that GPU.
fn columns(plan: &PassPlan, device: usize) -> Vec<String> {
    let names = |pass: &Vec<Option<Group>>| {
        let columns = pass[device].iter().flat_map(|group| &group.columns);
        columns.map(|column| &*column.name).collect::<Vec<_>>().join(" ")
    };
    plan.passes.iter().map(names).collect()
}

#[test]
fn omnitraces_example_is_one_pass_with_instances_on_the_first_gpu_alone() {
    let shared = "GRBM_COUNT GPUBusy SQ_WAVES SQ_INSTS_VALU VALUInsts TCC_HIT_sum";
    let list = format!("{shared} TA_TA_BUSY[0]:device=0 TA_TA_BUSY[11]:device=0");
    let plan = plan(&list, &["gfx90a", "gfx942"], &[]);
    assert_eq!(columns(&plan, 0), [format!("{shared} TA_TA_BUSY[0] TA_TA_BUSY[11]")]);
    assert_eq!((columns(&plan, 1), plan.errors), (vec![shared.to_owned()], vec![]));
}

#[test]
fn lists_are_split_where_they_must_be_and_never_merged() {
    let plan = plan("pmc: GRBM_CP_BUSY GPUBusy GRBM_COUNT pmc : SQ_WAVES", &["gfx90a"], &[]);
    assert_eq!(columns(&plan, 0), ["GRBM_CP_BUSY", "GPUBusy GRBM_COUNT", "SQ_WAVES"]);
}

#[test]
fn an_accumulator_stays_with_the_counter_before_it() {
    let levels = "SQ_LEVEL_WAVES SQ_ACCUM_PREV_HIRES SQ_INST_LEVEL_LDS SQ_ACCUM_PREV_HIRES";
    let group = only_group(plan(levels, &["gfx90a"], &[]));
    let found: Vec<_> =
        group.columns.iter().map(|column| [&*column.name, &*column.expression]).collect();
    assert_eq!(found[1], ["SQ_ACCUM_PREV_HIRES", "accumulate(SQ_LEVEL_WAVES,HIGH_RES)"]);
    assert_eq!(
        found[3],
        ["SQ_ACCUM_PREV_HIRES(SQ_INST_LEVEL_LDS)", "accumulate(SQ_INST_LEVEL_LDS,HIGH_RES)"]
    );
    let five = "MeanOccupancyPerCU VmemLatency LdsLatency SQ_WAVES";
    assert_eq!(
        plan(five, &["gfx90a"], &[]).passes.len(),
        2,
        "three accumulators take six registers"
    );
}

#[test]
fn what_cannot_be_counted_is_named_and_the_rest_is_planned() {
    let list =
        "SQ_WAVES TCC_HITS TA_TA_BUSY[14] SQ_CYCLES:device=2 GPUBusy[0] TCC_BUBBLE NOPE:1 wide";
    let wide = yaml(&[("wide", "GRBM_COUNT+GRBM_CP_BUSY+GRBM_TA_BUSY")]);
    let plan = plan(list, &["gfx90a", "gfx942"], &[("ROCPROF_EXTRA_COUNTERS_CONTENTS", &wide)]);
    assert_eq!([columns(&plan, 0), columns(&plan, 1)], [["SQ_WAVES"], ["SQ_WAVES TCC_BUBBLE"]]);
    let starts = [
        "--pmc: unknown counter TCC_HITS on gfx90a; the nearest are TCC_HIT,",
        "--pmc: TA_TA_BUSY has no instance 14: the last is TA_TA_BUSY[13]",
        "--pmc: SQ_CYCLES:device=2: no such device; the number of GPUs is 2",
        "--pmc: GPUBusy is derived, so it has no instances",
        "--pmc: NOPE:1 is of the block NOPE, which gfx90a lacks",
        "--pmc: wide fits in no pass: it needs 3 GRBM registers at once, and there are 2; count GRBM_COUNT",
    ];
    assert_eq!(plan.errors.len(), starts.len(), "{:#?}", plan.errors);
    plan.errors
        .iter()
        .zip(starts)
        .for_each(|(error, start)| assert!(error.starts_with(start), "{error}"));
    assert!(
        matches!(&plan.warnings[..], [only] if only.starts_with("GPU 0 goes without: unknown counter TCC_BUBBLE"))
    );
}

type Events = BTreeSet<(&'static str, u8)>;

fn fits(events: &Events) -> bool {
    let count = |block| events.iter().filter(|event| event.0 == block).count();
    count("TCC") <= 4 && count("GRBM") <= 2
}

/// By trying every way.
fn fewest(metrics: &[Events], passes: &mut Vec<Events>) -> usize {
    let Some((first, rest)) = metrics.split_first() else { return passes.len() };
    passes.push(first.clone());
    let mut best = fewest(rest, passes);
    passes.pop();
    for index in 0..passes.len() {
        let both = &passes[index] | first;
        if fits(&both) {
            let before = std::mem::replace(&mut passes[index], both);
            best = best.min(fewest(rest, passes));
            passes[index] = before;
        }
    }
    best
}

proptest! {
    #[test]
    fn the_passes_are_the_fewest_and_each_metric_is_in_one(
        metrics in prop::collection::vec(
            prop::collection::btree_set(prop_oneof![(Just("TCC"), 0..9u8), (Just("GRBM"), 0..4u8)], 1..4)
                .prop_filter("it fits alone", fits),
            1..9,
        )
    ) {
        let sum = |events: &Events| events.iter().map(|(block, event)| format!("reduce({block}:{event},sum)")).collect::<Vec<_>>().join("+");
        let texts: Vec<_> = metrics.iter().enumerate().map(|(index, events)| (format!("m{index}"), sum(events))).collect();
        let defined: Vec<_> = texts.iter().map(|(name, text)| (&**name, &**text)).collect();
        let names: Vec<_> = defined.iter().map(|metric| metric.0).collect();
        let plan = plan_with(&names.join(" "), &defined);

        prop_assert_eq!(plan.passes.len(), fewest(&metrics, &mut Vec::new()));
        let all = columns(&plan, 0).join(" ");
        let mut planned: Vec<_> = all.split(' ').collect();
        planned.sort_unstable();
        prop_assert_eq!(planned, names);
        for group in plan.passes.iter().flatten().flatten() {
            let count = |block| group.counters.iter().filter(|counter| counter.block == block).count();
            prop_assert!(count("TCC") <= 4 && count("GRBM") <= 2);
        }
    }
}
