//! The Hoeffding tree (Domingos and Hulten 2000).

mod leaf;
mod learner;
mod settings;
mod split;
