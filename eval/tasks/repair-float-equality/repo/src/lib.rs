//! Unit conversions. For everyday values, each result is within 1e-9 of the exact one.

pub fn kelvin_to_celsius(kelvin: f64) -> f64 {
    kelvin - 273.15
}

pub fn feet_to_metres(feet: f64) -> f64 {
    feet * 0.3048
}

pub fn celsius_to_fahrenheit(celsius: f64) -> f64 {
    celsius * 1.8 + 32.0
}
