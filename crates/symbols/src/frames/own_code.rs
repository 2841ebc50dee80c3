//! Tells the user's own code from that of libraries, so that a stack can be named by one line.
//!
//! A trace does not say who wrote a file. So this goes by where the file is installed, and by the
//! names of the runtimes and frameworks through which GPU work is launched.

use crate::{Frame, FrameKind, Stack};

/// How the file names of runtimes, their maths libraries and frameworks begin.
#[rustfmt::skip]
const RUNTIME_BINARIES: &[&str] = &[
    "ld-linux", "libc.so", "libc-2", "libm.so", "libpthread", "libdl", "libstdc++", "libc++",
    "libgcc_s", "libgfortran", "libffi", "libomp", "libiomp", "libgomp", "libLLVM",
    "libamdhip", "libhsa-", "libhip", "libroc", "libMIOpen", "libmigraphx", "libamd_comgr",
    "librccl", "libnccl", "libmpi", "libopen-", "mca_", "libuc", "libfabric",
    "libkokkos", "libtrilinos_kokkos", "libRAJA", "libumpire", "libmagma", "libaotriton",
    "libtorch", "libc10", "libtensorflow", "libtriton", "__triton_launcher", "xla_",
];
/// How the file names of the Python interpreter and of its foreign function modules begin.
const INTERPRETER_BINARIES: &[&str] = &["python3", "libpython3", "_ctypes.", "libffi"];
/// The directories in which the system and the ROCm packages install binaries.
const INSTALLED_BINARIES: &[&str] =
    &["/bin/", "/lib/", "/lib64/", "/usr/bin/", "/usr/lib", "/opt/rocm", "/opt/cray/"];
/// Parts of the paths of source files that are compiled into the user's binaries.
#[rustfmt::skip]
const LIBRARY_SOURCES: &[&str] = &[
    "/usr/include/", "/opt/rocm", "/include/c++/", "/lib/clang/", "/lib/gcc/", "/include/hip/",
    "/thrust/", "/rocprim/", "/hipcub/", "/Kokkos_", "/RAJA/", "/AMReX_Gpu",
    "/rustc/", "/.cargo/registry/",
];
/// The directories into which Python packages are installed.
const PACKAGE_DIRECTORIES: [&str; 2] = ["/site-packages/", "/dist-packages/"];
/// The Python packages that only pass on the work of their callers.
#[rustfmt::skip]
const FRAMEWORK_PACKAGES: &[&str] = &[
    "torch", "functorch", "triton", "jax", "jaxlib", "tensorflow", "keras", "cupy", "cupyx",
    "numba", "numpy", "mpi4py", "hip", "rocprof_rs", "roctx",
];

/// Says how well a frame answers where work came from. A later variant is a better answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// A runtime, a framework, the interpreter, or code that a compiler has generated.
    Runtime,
    /// Any other installed binary.
    InstalledBinary,
    /// The user's binary, without debug info.
    OwnBinary,
    /// An installed Python package. It is the program itself if the user runs a packaged command.
    InstalledPackage,
    /// A line of the user's source.
    OwnSource,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns the name of the installed Python package that has a file.
fn package_of(path: &str) -> Option<&str> {
    let (_, inside) = PACKAGE_DIRECTORIES.iter().find_map(|it| path.rsplit_once(it))?;
    inside.split('/').next()
}

fn origin_of_python(path: &str) -> Origin {
    if let Some(package) = package_of(path) {
        let is_framework = FRAMEWORK_PACKAGES.contains(&package);
        return if is_framework { Origin::Runtime } else { Origin::InstalledPackage };
    }
    let is_standard = path.contains("/lib/python3") || path.contains("/lib64/python3");
    // `<stdin>` and `<string>` are the user's, but not code that a framework has generated.
    let is_generated = ["<frozen ", "<eval_with_key"].iter().any(|it| path.starts_with(it))
        || path.contains("/torchinductor_");
    // An installer makes such a script for each command of a package.
    let is_command = path.strip_suffix(file_name(path)).is_some_and(|it| it.ends_with("/bin/"))
        && !path.ends_with(".py");
    match (is_standard || is_generated, is_command) {
        (true, _) => Origin::Runtime,
        (_, true) => Origin::InstalledBinary,
        _ => Origin::OwnSource,
    }
}

impl Frame {
    fn is_of_interpreter(&self) -> bool {
        let name = self.binary.as_deref().map_or("", file_name);
        name == "python" || INTERPRETER_BINARIES.iter().any(|start| name.starts_with(start))
    }

    fn origin(&self) -> Origin {
        let source = self.line.as_ref().map(|(path, _)| &**path);
        let Some(binary) = self.binary.as_deref().filter(|path| path.starts_with('/')) else {
            let python = source.filter(|_| self.kind == FrameKind::Python);
            return python.map_or(Origin::Runtime, origin_of_python);
        };
        let function = self.function.as_deref().unwrap_or_default();
        let package = package_of(binary);
        if RUNTIME_BINARIES.iter().any(|start| file_name(binary).starts_with(start))
            || self.is_of_interpreter()
            || package.is_some_and(|name| FRAMEWORK_PACKAGES.contains(&name))
            || source.is_some_and(|path| LIBRARY_SOURCES.iter().any(|part| path.contains(part)))
            || function.contains("__device_stub__")
            || function == "_start"
            || ["std::", "Kokkos::", "RAJA::", "thrust::"].iter().any(|it| function.starts_with(it))
        {
            Origin::Runtime
        } else if package.is_some() || INSTALLED_BINARIES.iter().any(|it| binary.starts_with(it)) {
            Origin::InstalledBinary
        } else if source.is_some() {
            Origin::OwnSource
        } else {
            Origin::OwnBinary
        }
    }

    /// Returns whether the frame is of the user's own program, and not of something installed.
    pub fn is_own(&self) -> bool {
        matches!(self.origin(), Origin::OwnSource | Origin::OwnBinary)
    }

    /// Returns where the frame makes its call, such as `heat.hip:42 in step`.
    pub fn place(&self) -> String {
        let at = match &self.line {
            Some((path, line)) => format!("{}:{line}", file_name(path)),
            None => Frame { function: None, ..self.clone() }.name().into_owned(),
        };
        match &self.function {
            Some(function) => format!("{at} in {function}"),
            None => at,
        }
    }

    /// Returns the frame's name in a flame graph, such as `step (heat.hip:42)`. A library's native
    /// frame has no line, so that all its calls share one box.
    pub fn label(&self) -> String {
        let has_line = self.kind == FrameKind::Python || self.is_own();
        match (&self.line, &self.function, &self.binary) {
            (Some((path, line)), ..) if has_line => {
                format!("{} ({}:{line})", self.name(), file_name(path))
            }
            (_, None, Some(binary)) if !has_line => format!("[{}]", file_name(binary)),
            _ => self.name().into_owned(),
        }
    }
}

impl Stack {
    /// Returns the innermost frame of the user's own code. If there is none, it is the innermost of
    /// an installed program that is no runtime or framework.
    pub fn own_frame(&self) -> Option<&Frame> {
        // Of several that are equal, `max_by_key` returns the last.
        let origins = self.frames.iter().map(|frame| (frame.origin(), frame));
        origins.filter(|it| it.0 > Origin::Runtime).max_by_key(|it| it.0).map(|it| it.1)
    }

    /// Returns the frames, outermost first, without the interpreter's own where Python frames stand
    /// for them.
    pub fn frames_to_show(&self) -> impl Iterator<Item = &Frame> + Clone {
        let has_python = self.frames.iter().any(|frame| frame.kind == FrameKind::Python);
        self.frames.iter().filter(move |frame| !(has_python && frame.is_of_interpreter()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn native(binary: &str, function: &str, source: Option<&str>) -> Frame {
        Frame {
            kind: FrameKind::Native,
            function: Some(function.into()).filter(|_| !function.is_empty()),
            line: source.map(|path| (path.into(), 7)),
            binary: Some(binary.into()),
            offset: 0x10,
        }
    }

    fn python(file: &str, function: &str) -> Frame {
        Frame { kind: FrameKind::Python, binary: None, ..native("", function, Some(file)) }
    }

    fn place_of(frames: &[Frame]) -> Option<String> {
        Stack { frames: frames.to_vec(), is_cut: false }.own_frame().map(Frame::place)
    }

    #[test]
    fn the_own_frame_is_under_the_libraries_the_headers_and_the_stub() {
        let frames = [
            native("/usr/lib/libc.so.6", "__libc_start_main", None),
            native("/home/a/heat", "main", Some("/home/a/main.cpp")),
            native("/home/a/heat", "step", Some("/home/a/heat.hip")),
            native("/home/a/heat", "parallel_for", Some("/sw/kokkos/Kokkos_Parallel.hpp")),
            native("/home/a/heat", "__device_stub__relax", Some("/home/a/heat.hip")),
            native("/home/a/heat", "hipMalloc", Some("/sw/include/hip/hip_runtime_api.h")),
            native("/sw/lib/librocblas.so.4", "rocblas_sgemm", Some("/build/gemm.cpp")),
        ];
        assert_eq!(place_of(&frames).unwrap(), "heat.hip:7 in step");
        assert_eq!(place_of(&[&frames[..1], &frames[3..]].concat()), None);
    }

    #[test]
    fn without_debug_info_the_own_binary_comes_before_an_installed_one() {
        let own = native("/home/a/app", "", None);
        let installed = native("/usr/lib/libggml-hip.so", "mul_mat", None);
        let runtime = native("/usr/lib/libhipblas.so", "hipblasSgemm", None);
        let frames = [own, installed, runtime];
        assert_eq!(place_of(&frames).unwrap(), "app+0x10");
        assert_eq!(place_of(&frames[1..]).unwrap(), "libggml-hip.so+0x10 in mul_mat");
    }

    #[test]
    fn an_installed_program_is_named_by_its_library_and_not_by_its_main() {
        let frames = [
            native("/usr/bin/lmp", "", None),
            native("/usr/lib/liblammps.so.0", "forward_comm", None),
            native("/usr/lib/libmpi.so.40", "MPI_Send", None),
        ];
        assert_eq!(place_of(&frames).unwrap(), "liblammps.so.0+0x10 in forward_comm");
    }

    #[test]
    fn a_script_comes_before_a_package_and_a_package_before_a_framework() {
        let frames = [
            native("/env/bin/python3.12", "_PyEval_EvalFrameDefault", Some("/src/ceval.c")),
            python("/env/bin/serve", "<module>"),
            python("<frozen runpy>", "_run_code"),
            python("/home/a/train.py", "step"),
            python("/env/lib/python3.12/site-packages/models/llama.py", "forward"),
            python("/env/lib/python3.12/site-packages/torch/nn/modules/linear.py", "forward"),
            python("/env/lib/python3.12/contextlib.py", "inner"),
            native("/env/lib/python3.12/site-packages/torch/lib/libshm.so", "f", None),
        ];
        assert_eq!(place_of(&frames).unwrap(), "train.py:7 in step");
        let packaged = [&frames[..3], &frames[4..]].concat();
        assert_eq!(place_of(&packaged).unwrap(), "llama.py:7 in forward");
        let stack = Stack { frames: frames.to_vec(), is_cut: false };
        assert!(stack.frames_to_show().eq(&frames[1..]));
    }
}
