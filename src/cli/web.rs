//! `web`, and what it shares with `daemon`: where to listen, and when to stop.

use std::io::{self, Write};
use std::time::Duration;

use super::flags::SessionFlags;
use super::signals::Listener;
use super::{Exit, Usage};
use crate::cancel::CancelToken;
use crate::config::{DataDir, Environment};
use crate::server::{Address, Launch, Ports, Socket, TOKEN_VARIABLE, Token, web};
use crate::text::harmless;

const DEFAULT_PORT: u16 = 18732;
/// A terminal sends Ctrl-C to a launcher too, which passes it on: that is no second signal.
const ECHO: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    listen: Listen,
    /// The port, or the next free one above it. With 0 the system picks one [default: 18732]
    #[arg(long, short, value_name = "N")]
    port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    session: SessionFlags,
}

#[derive(clap::Args)]
pub struct Listen {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "HOST")]
    host: Option<String>,
    /// A further host name under which clients reach the server (repeatable)
    #[arg(long, value_name = "NAME")]
    server_name: Vec<String>,
}

impl Listen {
    pub async fn bind(self, port: u16, ports: Ports, token: &Token) -> anyhow::Result<Socket> {
        let host = self.host.unwrap_or_else(|| "127.0.0.1".into());
        let address = Address { host: host.clone(), port, names: self.server_name };
        let socket = Socket::bind(address, ports).await?;
        if !socket.is_loopback() {
            warn(&format!(
                "{host} is not loopback. Other machines can connect, and the token and your code cross the network unencrypted. Prefer an SSH tunnel or a TLS proxy."
            ));
        }
        if token.is_guessable() {
            warn("the token is short enough to guess. Use 16 characters or more.");
        }
        Ok(socket)
    }
}

pub fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

pub fn warn(text: &str) {
    tell(&format!("warning: {text}"));
}

/// A token that the first signal cancels, and one that a second does, or else the passing of `grace`.
pub fn stop_signals(grace: Duration) -> io::Result<(CancelToken, CancelToken)> {
    let (mut listener, tokens) = (Listener::new()?, (CancelToken::new(), CancelToken::new()));
    let (first, second) = tokens.clone();
    tokio::spawn(async move {
        first.cancel(listener.next().await.1);
        tokio::time::sleep(ECHO).await;
        let _ = tokio::time::timeout(Duration::from_millis(1), listener.next()).await;
        let _ = tokio::time::timeout(grace, listener.next()).await;
        second.cancel("");
    });
    Ok(tokens)
}

impl Args {
    pub fn run(mut self, env: Environment) -> anyhow::Result<Exit> {
        let token = match env.get(TOKEN_VARIABLE) {
            Some(text) => Token::given(text, TOKEN_VARIABLE).map_err(|e| Usage(e.to_string()))?,
            None => Token::random()?,
        };
        self.listen.host = self.listen.host.or(env.get("TERA_PILOT_HOST").map(String::from));
        let port = self.port.or(env.parse("TERA_PILOT_PORT")?).unwrap_or(DEFAULT_PORT);
        let data = DataDir::locate(&env)?;
        let options = self.session.into_options(env)?;
        super::block_on(async {
            let (stop, abort) = stop_signals(Duration::from_secs(20))?;
            let socket = self.listen.bind(port, Ports::Upwards, &token).await?;
            let mut launch = Launch::of(&socket, &token);
            tell(&format!(
                "Tera Pilot is working in {}. Ctrl-C stops it.\nIf the page does not open, use this link. It holds the token, so keep it to yourself:",
                options.project.display()
            ));
            writeln!(io::stdout(), "{}", launch.url)?;
            if !self.no_browser
                && let Err(cause) = launch.open(&options.env, &data)
            {
                tell(&format!("No browser was opened: {cause}. Open the link yourself."));
            }
            abort.guard(web::serve(socket, token, options, stop)).await;
            Ok(Exit::Success)
        })
    }
}
