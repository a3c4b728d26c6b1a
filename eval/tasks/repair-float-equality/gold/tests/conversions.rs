use units::{celsius_to_fahrenheit, feet_to_metres, kelvin_to_celsius};

fn assert_close(found: f64, exact: f64) {
    assert!((found - exact).abs() <= 1e-9, "{found} is not {exact}");
}

#[test]
fn room_temperature() {
    assert_close(kelvin_to_celsius(293.25), 20.1);
}

#[test]
fn one_yard() {
    assert_close(feet_to_metres(3.0), 0.9144);
}

#[test]
fn body_temperature() {
    assert_close(celsius_to_fahrenheit(37.0), 98.6);
}
