//! Stream timers and synchronizing markers.
