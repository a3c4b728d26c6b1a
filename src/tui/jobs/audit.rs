//! The signed log of the session.

use anyhow::Result;

use super::{Outcome, Place};
use crate::audit::{self, Export, Format, Key, Logs, PublicKey, Sessions, Signing, Source};
use crate::text::count;
use crate::tui::viewer::{Kind, Page};

fn logs(place: &Place) -> Result<Logs> {
    let found = Logs::find(&place.data, &place.project, &Sessions::Id(place.session.clone()));
    anyhow::ensure!(
        found.is_ok() || place.is_stored(),
        "Nothing has been logged in this session yet."
    );
    Ok(found?)
}

pub fn timeline(place: &Place) -> Result<Outcome> {
    let (source, mut text) = (Source::Logs(logs(place)?), String::new());
    let verified = audit::timeline(&source, &PublicKey::local(&place.data)?, |moment| {
        let (_, time) = moment.time.split_once('T').unwrap_or_default();
        text +=
            &format!("{:>4}  {time:.8}  {:<16} \t{}\n", moment.seq, moment.kind, moment.summary);
        Ok(())
    })?;
    let title = format!(
        "Signed log: {} verified (times in UTC)",
        count(verified.records as usize, "record")
    );
    Ok(Outcome::Page(Page::new(&title, &text, Kind::Log)))
}

pub fn egress(place: &Place) -> Result<Outcome> {
    let egress = audit::egress(&Source::Logs(logs(place)?), &PublicKey::local(&place.data)?)?;
    if egress.totals.is_empty() {
        return Ok(Outcome::Note("No connections in this session.".into()));
    }
    let heading = ["Host", "Cause", "Allowed", "Refused", "Failed", "Bytes out", "Bytes in"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for total in egress.totals {
        let traffic = total.traffic;
        let numbers = [
            traffic.allowed,
            traffic.refused,
            traffic.failed,
            traffic.bytes_sent,
            traffic.bytes_received,
        ];
        let names = [total.host, format!("{:?}", total.cause).to_lowercase()];
        rows.push(names.into_iter().chain(numbers.map(|number| number.to_string())).collect());
    }
    Ok(Outcome::Table(rows))
}

pub fn export(place: &Place, path: Option<&str>) -> Result<Outcome> {
    let (logs, key) = (&logs(place)?, &Key::load_or_create(&place.data)?);
    let export = Export { logs, key, format: Format::V2, signing: Signing::Signed };
    let (path, exported) =
        export.save(&place.data, path.map(|path| place.path(path)).as_deref())?;
    let (records, fingerprint) =
        (count(exported.records as usize, "record"), key.public().fingerprint());
    Ok(Outcome::Success(format!(
        "Exported {records} to {}\nKey fingerprint: {fingerprint}",
        path.display()
    )))
}

pub fn verify(place: &Place, path: &str) -> Result<Outcome> {
    let source = Source::file(&place.data, &place.path(path));
    let verified = audit::verify(&source, &PublicKey::local(&place.data)?, None)?;
    let (records, caveat) =
        (count(verified.records as usize, "record"), verified.evidence.caveat());
    let fingerprint = verified.fingerprint;
    Ok(Outcome::Success(format!(
        "Intact: {records}\nKey fingerprint: {fingerprint}\n{}",
        caveat.unwrap_or_default()
    )))
}
