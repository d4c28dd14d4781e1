//! Installs a wheel as the wheel specification says.
