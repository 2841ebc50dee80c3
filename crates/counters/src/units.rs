//! Gives the units of the common counters and metrics. AMD's definition files have none.

use wildmatch::WildMatch;

/// Each unit with patterns for the names that have it. The first match counts.
const UNITS: [(&str, &str); 9] = [
    ("KiB", "FETCH_SIZE FetchSize WRITE_SIZE WriteSize"),
    (
        "%",
        "GPUBusy GPU_UTIL VALUUtilization VALUBusy SALUBusy MfmaUtil OccupancyPercent WaveDepWait \
         WaveIssueWait ALUStalledByLDS LDSBankConflict MemUnitBusy MemUnitStalled L2CacheHit \
         WriteUnitStalled",
    ),
    ("FLOP", "MfmaFlops*"),
    ("512 operations", "SQ_INSTS_VALU_MFMA_MOPS_*"),
    ("instructions per wave", "*Insts"),
    ("instructions", "SQ_INSTS SQ_INSTS_*"),
    ("waves", "SQ_WAVES SQ_WAVES_* Wavefronts SPI_CSN_WAVE MeanOccupancyPerCU"),
    ("4 cycles", "SQ_BUSY_CU_CYCLES SQ_WAVE_CYCLES SQ_WAIT_* SQ_ACTIVE_INST_* SQ_INST_CYCLES_SALU"),
    (
        "cycles",
        "GRBM_COUNT GRBM_GUI_ACTIVE GRBM_*_BUSY CP?_CP?_STAT_* SQ_CYCLES SQ_BUSY_CYCLES \
         SQ_VALU_MFMA_BUSY_CYCLES SQ_LDS_*_CONFLICT TA_TA_BUSY* TA_BUSY_* TD_TD_BUSY* TC?_CYCLE* \
         TC?_BUSY* TCP_*_STALL_CYCLES* VmemLatency LdsLatency",
    ),
];

/// Returns the unit of one of AMD's counters or metrics, or of one instance of it.
pub fn unit(name: &str) -> Option<&'static str> {
    let name = name.split('[').next()?;
    let is_listed = |all: &str| all.split(' ').any(|pattern| WildMatch::new(pattern).matches(name));
    UNITS.into_iter().find(|(_, patterns)| is_listed(patterns)).map(|(unit, _)| unit)
}
