//! Hoeffding trees (Domingos and Hulten 2000). One tree grows by the bound, within its memory;
//! what its leaves keep makes it a classifier or a regressor.

mod classes;
mod fitted;
mod leaf;
mod quantities;
mod settings;
mod subsets;
mod tree;
