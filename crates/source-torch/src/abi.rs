//! Declares what we use of `ATen/record_function.h`, and checks it against the loaded library.
//!
//! PyTorch does not promise that this C++ interface stays the same. It has done so from 2.4 to
//! [`NEWEST`], so we leave a later version alone. We also have the library build a `RecordFunction`,
//! and look for the values that it must have before we rely on their offsets.
//!
//! All this happens before the library's constructors run. The functions that we call for it need
//! none of them: their state is in local statics and in thread-local variables.

use rocprof_os::Library;
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

const NEWEST: [u8; 2] = [2, 16];

/// The offset of the number that PyTorch has given the thread on which the function started.
const THREAD: usize = 88;
/// The offset of the scope.
const SCOPE: usize = 96;
/// The offset of the sequence number, with libstdc++'s newer and older `std::string`.
const SEQUENCE: [usize; 2] = [200, 176];
/// How far the forward operator's thread lies after the sequence number.
const TO_FORWARD_THREAD: usize = 104;
/// How far the flag of an asynchronous function lies after the sequence number.
const TO_IS_ASYNC: usize = 120;

static TORCH: OnceLock<Torch> = OnceLock::new();

/// Values of `RecordScope`.
pub(crate) mod scope {
    pub(crate) const OPERATOR: u8 = 0;
    pub(super) const BACKWARD: u8 = 1;
    pub(super) const USER: u8 = 7;
    pub(super) const COUNT: usize = 10;
}

/// Returns a `std::unique_ptr` to a context, which C++ does through a hidden first argument.
pub(crate) type Start = extern "C" fn(&mut Context, RecordFunction) -> &mut Context;
pub(crate) type End = extern "C" fn(RecordFunction, Context);

/// Points to an `ObserverContext`, or is null. PyTorch passes it from a start to its end, and then
/// calls its virtual destructor, which is all that such an object has.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(crate) struct Context(Option<&'static &'static Destructors>);

/// Holds the two forms of a virtual destructor.
type Destructors = [extern "C" fn(usize); 2];

impl Context {
    /// A context that holds nothing, and whose destructor does nothing.
    pub(crate) const SOME: Self = Self(Some(&&[do_nothing; 2]));

    #[inline(always)]
    pub(crate) fn is_some(self) -> bool {
        self.0.is_some()
    }
}

extern "C" fn do_nothing(_context: usize) {}

/// Is a `RecordFunctionCallback`.
#[repr(C)]
struct Callback {
    start: Start,
    end: End,
    probability: f64,
    scopes: [bool; scope::COUNT],
    /// Whether PyTorch is to provide inputs, outputs and IDs, all of which would cost time.
    needs: [bool; 3],
}

/// Holds the functions and the offset that the callbacks need.
pub(crate) struct Torch {
    name: unsafe extern "C" fn(RecordFunction) -> *const c_char,
    next_sequence: extern "C" fn() -> u64,
    sequence: usize,
}

/// Refers to a `RecordFunction` for the time of a callback.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct RecordFunction(*const u8);

/// Returns one of the library's functions.
///
/// # Safety
/// `F` is the type of a pointer to that function.
unsafe fn function<F>(library: &Library, name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    library.export(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

/// Returns the major, minor and patch version, which the library has told since 2.7.
fn version_of(library: &Library) -> Option<[u8; 3]> {
    // SAFETY: this function is part of PyTorch's stable C interface, and returns a constant.
    let version: extern "C" fn() -> u64 = unsafe { function(library, c"aoti_torch_abi_version") }?;
    version().to_be_bytes().first_chunk().copied()
}

impl Torch {
    /// Returns the library's functions. They are there before any callback runs.
    #[inline(always)]
    pub(crate) fn get() -> Option<&'static Self> {
        TORCH.get()
    }

    /// Registers a pair of callbacks, and returns the library's name with its version. The error
    /// says why it is left alone.
    pub(crate) fn attach(library: &Library, start: Start, end: End) -> Result<String, String> {
        let version = version_of(library);
        let name = match version {
            Some([major, minor, patch]) => format!("PyTorch {major}.{minor}.{patch}"),
            None => "PyTorch before 2.7".to_owned(),
        };
        let [major, minor] = NEWEST;
        if version.is_some_and(|version| version[..2] > NEWEST[..]) {
            return Err(format!("{name} is newer than {major}.{minor}, the last that we know"));
        }
        // SAFETY: this is the signature that the name encodes. It returns a handle.
        let add: Option<unsafe extern "C" fn(Callback) -> u64> =
            unsafe { function(library, c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE") };
        let (Some(add), Some(torch)) = (add, Self::check(library)) else {
            return Err(format!("{name} is not laid out as 2.4 to {major}.{minor} are"));
        };
        TORCH.get_or_init(|| torch);
        let is_wanted = |it| matches!(it as u8, scope::OPERATOR | scope::BACKWARD);
        let scopes = std::array::from_fn(is_wanted);
        // SAFETY: the callbacks have PyTorch's signatures, and are never unloaded.
        unsafe { add(Callback { start, end, probability: 1.0, scopes, needs: [false; 3] }) };
        Ok(name)
    }

    fn check(library: &Library) -> Option<Self> {
        type Method = unsafe extern "C" fn(*mut u64);
        // SAFETY: these are the signatures that the names encode, with the results that all
        // versions up to the newest give them. The buffer is six times the size of the object.
        unsafe {
            // It came with the present form of the class, before which the constructor differed.
            library.export(c"_ZN2at14RecordFunctionC1EONS_13StepCallbacksE")?;
            let construct: unsafe extern "C" fn(*mut u64, u8) =
                function(library, c"_ZN2at14RecordFunctionC1ENS_11RecordScopeE")?;
            let set_async: Method = function(library, c"_ZN2at14RecordFunction9_setAsyncEv")?;
            let destroy: Method = function(library, c"_ZN2at14RecordFunctionD1Ev")?;
            let name = function(library, c"_ZNK2at14RecordFunction4nameEv")?;
            let next_sequence = function(library, c"_ZN2at15sequence_number4peekEv")?;
            let this_thread: extern "C" fn() -> u64 =
                function(library, c"_ZN2at14RecordFunction15currentThreadIdEv")?;

            let mut buffer = vec![0u64; 256];
            construct(buffer.as_mut_ptr(), scope::USER);
            let new = buffer.clone();
            set_async(buffer.as_mut_ptr());
            let flag = new.iter().zip(&buffer).position(|(before, after)| before != after);
            destroy(buffer.as_mut_ptr());

            // A function that has not started has the sequence number -1.
            let fits =
                |&at: &usize| new[at / 8] == u64::MAX && flag == Some((at + TO_IS_ASYNC) / 8);
            let sequence = SEQUENCE.into_iter().find(fits)?;
            (new[THREAD / 8] == this_thread() && new[SCOPE / 8] as u8 == scope::USER)
                .then_some(Self { name, next_sequence, sequence })
        }
    }

    /// Returns the sequence number that this thread's next autograd node will get.
    #[inline(always)]
    pub(crate) fn next_sequence(&self) -> u64 {
        (self.next_sequence)()
    }
}

impl RecordFunction {
    #[inline(always)]
    fn field<T>(self, offset: usize) -> T {
        // SAFETY: PyTorch keeps the object for the time of the callback, and the callers below give
        // offsets that have been checked.
        unsafe { self.0.add(offset).cast::<T>().read() }
    }

    #[inline(always)]
    pub(crate) fn address(self) -> usize {
        self.0.addr()
    }

    /// Returns the name, as a C string that lasts as long as the function does.
    #[inline(always)]
    pub(crate) fn name(self, torch: &Torch) -> *const c_char {
        // SAFETY: it is a method of this object.
        unsafe { (torch.name)(self) }
    }

    #[inline(always)]
    pub(crate) fn scope(self) -> u8 {
        self.field(SCOPE)
    }

    /// Returns PyTorch's number for the thread on which the function started.
    #[inline(always)]
    pub(crate) fn thread(self) -> u64 {
        self.field(THREAD)
    }

    /// Returns the number of the autograd node that a backward operator runs, or that a forward one
    /// would make. It is -1 if there is none.
    #[inline(always)]
    pub(crate) fn sequence(self, torch: &Torch) -> i64 {
        self.field(torch.sequence)
    }

    /// Returns PyTorch's number for the thread that made a backward operator's node.
    pub(crate) fn forward_thread(self, torch: &Torch) -> u64 {
        self.field(torch.sequence + TO_FORWARD_THREAD)
    }

    /// Returns whether this stands for work that goes on elsewhere, such as a collective's.
    #[inline(always)]
    pub(crate) fn is_async(self, torch: &Torch) -> bool {
        self.field::<u8>(torch.sequence + TO_IS_ASYNC) != 0
    }
}
