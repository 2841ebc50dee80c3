//! HIP: API calls, streams and graphs.
