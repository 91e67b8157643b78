//! A tensor compiler that estimates latency and energy on GPUs, TPUs and NPUs.
