//! A stream between a worker and a replica. As in TCP, what arrives at all arrives in order.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use stackfleet_proto::v1::{WorkRequest, WorkResponse, work_request};
use tokio::sync::mpsc::error::TryRecvError;

use crate::workers::Socket;

pub struct Stream {
    pub replica: usize,
    socket: Option<Socket>,
    /// Each with when it arrives. `None` is the stream's end.
    up: VecDeque<(Duration, Option<WorkRequest>)>,
    down: VecDeque<(Duration, Option<WorkResponse>)>,
    /// Nothing arrives before this. If it is never, neither side learns of it.
    pub stalled_until: Duration,
}

fn due<T>(queue: &mut VecDeque<(Duration, T)>, now: Duration) -> Vec<T> {
    std::iter::from_fn(|| queue.pop_front_if(|(arrival, _)| *arrival <= now)).map(|(_, message)| message).collect()
}

impl Stream {
    pub fn new(replica: usize, socket: Socket) -> Self {
        Self {
            replica,
            socket: Some(socket),
            up: VecDeque::new(),
            down: VecDeque::new(),
            stalled_until: Duration::ZERO,
        }
    }

    /// Loses what is on its way. The worker hears of it.
    pub fn cut(&mut self, tells_replica: bool) {
        self.socket = None;
        self.down.clear();
        self.up = tells_replica.then_some((Duration::ZERO, None)).into_iter().collect();
    }

    pub fn is_over(&self) -> bool {
        self.socket.is_none() && (self.up.is_empty() || self.stalled_until == Duration::MAX)
    }

    pub fn answer(&mut self, message: Option<WorkResponse>, now: Duration, random: &mut Rng) {
        self.down.push_back((now + latency(random), message));
    }

    /// Takes what the worker has sent, and gives it what has arrived.
    pub fn pump(&mut self, now: Duration, random: &mut Rng) {
        while let Some((requests, _)) = &mut self.socket {
            match requests.try_recv() {
                Ok(request) => {
                    let may_repeat = !matches!(request.message, Some(work_request::Message::Hello(_)));
                    if may_repeat && random.u8(..10) == 0 {
                        self.up.push_back((now, Some(request.clone())));
                    }
                    self.up.push_back((now + latency(random), Some(request)));
                }
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => {
                    self.socket = None;
                    self.up.push_back((now, None));
                }
            }
        }
        for message in if now >= self.stalled_until { due(&mut self.down, now) } else { Vec::new() } {
            match (message, &self.socket) {
                (Some(message), Some((_, responses))) => drop(responses.send(Ok(message))),
                _ => self.cut(true),
            }
        }
    }

    pub fn arrivals(&mut self, now: Duration) -> Vec<Option<WorkRequest>> {
        if now >= self.stalled_until { due(&mut self.up, now) } else { Vec::new() }
    }
}

fn latency(random: &mut Rng) -> Duration {
    Duration::from_millis(if random.u8(..20) == 0 { random.u64(..400) } else { 0 })
}
