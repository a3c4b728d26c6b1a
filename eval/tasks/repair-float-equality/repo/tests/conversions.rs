use units::{celsius_to_fahrenheit, feet_to_metres, kelvin_to_celsius};

#[test]
fn room_temperature() {
    assert_eq!(kelvin_to_celsius(293.25), 20.1);
}

#[test]
fn one_yard() {
    assert_eq!(feet_to_metres(3.0), 0.9144);
}

#[test]
fn body_temperature() {
    assert_eq!(celsius_to_fahrenheit(37.0), 98.6);
}
