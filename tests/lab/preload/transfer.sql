\set id random(1, 20)
\set delta random(-5000, 5000)
begin;
update accounts set balance = balance + :delta where id = :id;
select balance from accounts where id = :id;
insert into history values (:id, :delta);
end;
