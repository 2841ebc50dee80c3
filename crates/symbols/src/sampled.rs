//! Resolves and labels the stacks of CPU samples.

use crate::{Frame, Stack, Symbols};
use rocprof_trace::SampledStack;

impl Symbols<'_> {
    /// Returns a sample's whole stack. It has no frame if the sampled address was in no known code.
    pub fn sampled_stack(&mut self, stack: SampledStack) -> Stack {
        let cut = || Stack { frames: Vec::new(), is_cut: true };
        let mut whole = self.stack(stack.callers).unwrap_or_else(cut);
        whole.frames.extend(self.stack(stack.innermost).unwrap_or_default().frames);
        whole
    }
}

impl Frame {
    /// Returns the function, or else the name of its binary in brackets. A line or an offset would
    /// spread one function's samples over many names.
    pub fn sampled_name(&self) -> String {
        let path = self.binary.as_deref().unwrap_or("unknown");
        let file = path.rsplit('/').next().unwrap_or(path).trim_matches(['[', ']']);
        self.function.as_deref().map_or_else(|| format!("[{file}]"), str::to_owned)
    }
}
