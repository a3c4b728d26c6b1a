//! Cancellation that keeps its first reason and reaches all descendants, never an ancestor.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use tokio::sync::Notify;

const PARENT_CANCELLED: &str = "parent cancelled";

/// Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<Node>);

#[derive(Debug, Default)]
struct Node {
    reason: OnceLock<String>,
    wake: Notify,
    children: Mutex<Vec<Weak<Node>>>,
    /// Keeps the line to the root alive when a token in between is dropped.
    parent: Option<Arc<Node>>,
}

impl CancelToken {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn child(&self) -> Self {
        let mut node = Node::default();
        node.parent = Some(self.0.clone());
        let child = Self(Arc::new(node));
        let mut children = self.0.children.lock().unwrap_or_else(PoisonError::into_inner);
        if children.len() == children.capacity() {
            children.retain(|child| child.strong_count() > 0);
        }
        children.push(Arc::downgrade(&child.0));
        drop(children);
        if self.is_cancelled() {
            child.cancel(PARENT_CANCELLED);
        }
        child
    }

    pub fn cancel(&self, reason: &str) {
        let mut pending = vec![(self.0.clone(), reason)];
        while let Some((node, reason)) = pending.pop() {
            if node.reason.set(reason.to_owned()).is_ok() {
                node.wake.notify_waiters();
                let children = node.children.lock().unwrap_or_else(PoisonError::into_inner);
                let alive = children.iter().filter_map(Weak::upgrade);
                pending.extend(alive.map(|child| (child, PARENT_CANCELLED)));
            }
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.reason().is_some()
    }

    pub fn reason(&self) -> Option<&str> {
        self.0.reason.get().map(String::as_str)
    }

    pub async fn cancelled(&self) {
        // Made before the check, so that a cancel in between still wakes it.
        let woken = self.0.wake.notified();
        if !self.is_cancelled() {
            woken.await;
        }
    }

    /// Runs `work` to its end, or drops it and returns `None` on cancellation.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.cancelled() => None,
            value = work => Some(value),
        }
    }
}

impl Drop for Node {
    /// Unlinks ancestors in a loop, as a long line of them would overflow the stack.
    fn drop(&mut self) {
        let mut next = self.parent.take();
        while let Some(mut node) = next.and_then(Arc::into_inner) {
            next = node.parent.take();
        }
    }
}
