-- The smallest scale of pgbench's own tables is 100,000 rows, which is slow under emulation.
create table accounts as select id, 0 as balance from generate_series(1, 20) id;
create table history (account int, delta int);
create view wrong_balances as
  select id from accounts
  where balance <> (select coalesce(sum(delta), 0) from history where account = id);
