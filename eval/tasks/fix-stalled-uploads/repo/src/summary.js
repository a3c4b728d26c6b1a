export function summarise(files, outcomes) {
  const withStatus = (status) => files.filter((_, index) => outcomes[index].status === status);
  return { sent: withStatus("fulfilled"), failed: withStatus("rejected") };
}
