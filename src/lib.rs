//! Runs DataFusion's sorts on the GPU.
